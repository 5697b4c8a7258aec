//! Medians and ratios, as a Markdown table.

use std::fmt;

use crate::client::{OURS, Run};

/// One client's medians over its runs of one case.
pub struct Row<'a> {
    client: &'a str,
    cpu_ns: f64,
    cpu_ns_range: (f64, f64),
    rate: f64,
    rss_mib: f64,
    p50_ms: f64,
    p99_ms: f64,
}

impl<'a> Row<'a> {
    pub fn of(client: &'a str, runs: &[Run]) -> Self {
        let sorted = |figure: fn(&Run) -> f64| {
            let mut figures = Vec::from_iter(runs.iter().map(figure));
            figures.sort_by(f64::total_cmp);
            figures
        };
        let cpu_ns = sorted(|run| run.cpu_ns_per_record);
        Self {
            client,
            cpu_ns: median(&cpu_ns),
            cpu_ns_range: (cpu_ns[0], cpu_ns[runs.len() - 1]),
            rate: median(&sorted(|run| run.records_per_second)),
            rss_mib: median(&sorted(|run| run.peak_rss_bytes)) / f64::from(1 << 20),
            p50_ms: median(&sorted(|run| run.latency_us.p50)) / 1e3,
            p99_ms: median(&sorted(|run| run.latency_us.p99)) / 1e3,
        }
    }
}

fn median(sorted: &[f64]) -> f64 {
    sorted[(sorted.len() - 1) / 2].midpoint(sorted[sorted.len() / 2])
}

pub struct Table<'a>(pub Vec<Row<'a>>);

impl Table<'_> {
    /// Our figures against the best peer's, which need not be the same peer for each.
    fn ratios(&self) -> Option<String> {
        let ours = self.0.iter().find(|row| row.client == OURS)?;
        let peers = || self.0.iter().filter(|row| row.client != OURS);
        let leanest = peers().min_by(|a, b| a.cpu_ns.total_cmp(&b.cpu_ns))?;
        let fastest = peers().max_by(|a, b| a.rate.total_cmp(&b.rate))?;
        Some(format!(
            "Against the best peer: {:.3} of the CPU per record ({}), {:.2} times the records/s ({}).",
            ours.cpu_ns / leanest.cpu_ns,
            leanest.client,
            ours.rate / fastest.rate,
            fastest.client,
        ))
    }
}

impl fmt::Display for Table<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "| client     | CPU ns/record | its range     |  records/s | peak MiB | p50 ms | p99 ms |")?;
        writeln!(f, "|------------|--------------:|---------------|-----------:|---------:|-------:|-------:|")?;
        for row in &self.0 {
            let range = format!("{:.0} to {:.0}", row.cpu_ns_range.0, row.cpu_ns_range.1);
            writeln!(
                f,
                "| {:10} | {:13.0} | {range:13} | {:10.0} | {:8.1} | {:6.1} | {:6.1} |",
                row.client, row.cpu_ns, row.rate, row.rss_mib, row.p50_ms, row.p99_ms,
            )?;
        }
        self.ratios().map_or(Ok(()), |ratios| writeln!(f, "\n{ratios}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::client::Latency;

    fn row<'a>(client: &'a str, figures: &[(f64, f64)]) -> Row<'a> {
        let run = |&(cpu_ns_per_record, records_per_second): &(f64, f64)| Run {
            records: 1,
            records_per_second,
            cpu_ns_per_record,
            peak_rss_bytes: 0.0,
            latency_us: Latency { p50: 0.0, p99: 0.0 },
        };
        Row::of(client, &Vec::from_iter(figures.iter().map(run)))
    }

    #[test]
    fn each_ratio_sets_our_median_against_the_peer_that_is_best_at_it() {
        let table = Table(vec![
            row(OURS, &[(900.0, 1.0), (100.0, 30.0), (90.0, 40.0)]),
            row("lean", &[(300.0, 5.0), (500.0, 5.0)]),
            row("fast", &[(800.0, 10.0)]),
        ]);
        assert_eq!(
            table.ratios().unwrap(),
            "Against the best peer: 0.250 of the CPU per record (lean), 3.00 times the records/s (fast)."
        );
    }
}
