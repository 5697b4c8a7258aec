//! The targets, and whether the results meet them.

use crate::cases::{self, Case};
use crate::results::Figure::{CpuNs, MibBeyondPool, P50Us, P99Us, Rate};
use crate::results::Results;

pub struct Verdict {
    pub is_met: bool,
    pub measured: String,
}

/// A judge gives nothing while a result that it needs is missing.
type Judge = fn(&Results) -> Option<Verdict>;

pub const TARGETS: [(&str, &str, Judge); 10] = [
    ("CPU per record", "at most 1/4 of the best peer's, and within 3x of the floor", cpu),
    ("records/s to the discarding broker", "at least 4x the best peer", ceiling),
    ("records/s to Kafka, on defaults", "at least 2x the best peer, or the broker's limit", defaults),
    ("every other producing case", "no worse than the best peer; half its CPU, or within 1.5x of the floor", others),
    ("send to acknowledgement, linger 0", "p50 and p99 no worse than the best peer", latency),
    ("resident memory", "the pool in use plus 4 MiB", memory),
    ("1,000 partitions, or a full 1 GiB pool", "within 2x of the CPU per record of `base`", scale),
    ("consumer CPU per record", "at most 1/4 of the best peer's, and 2/3 with each codec", consumer),
    ("commits/s, 10 records in each", "more than the best peer", small_transactions),
    ("CPU per record, 10,000 in a transaction", "at most 1/4 of the best peer's", large_transactions),
];

fn verdict(is_met: bool, measured: String) -> Option<Verdict> {
    Some(Verdict { is_met, measured })
}

fn cpu(results: &Results) -> Option<Verdict> {
    let (base, mut is_met) = (results.of("base"), true);
    let mut measured = format!("{:.2}x the floor; of the best peer's", base.floors()?);
    for case in ["base", "batch-16k", "batch-256k"] {
        let ratio = results.of(case).ratio(CpuNs);
        is_met &= ratio.is_none_or(|ratio| ratio <= 0.25);
        measured += &ratio.map_or(format!(", `{case}` not run"), |ratio| format!(", {ratio:.3} in `{case}`"));
    }
    verdict(is_met && base.ratio(CpuNs).is_some() && base.floors()? <= 3.0, measured)
}

fn ceiling(results: &Results) -> Option<Verdict> {
    let ratio = results.of("base").ratio(Rate)?;
    verdict(ratio >= 4.0, format!("{ratio:.2}x"))
}

/// The limit is the broker's if no peer is faster, and we would reach the target with a broker that kept up.
fn defaults(results: &Results) -> Option<Verdict> {
    let case = results.of("defaults");
    let (ratio, rate) = (case.ratio(Rate)?, case.ours(Rate)?);
    if ratio >= 2.0 {
        return verdict(true, format!("{ratio:.2}x"));
    }
    let (headroom, cores) = (results.of("base").ours(Rate)? / rate, rate * case.ours(CpuNs)? / 1e9);
    let measured = format!("{ratio:.2}x, on {cores:.2} cores; the discarding broker takes {headroom:.1}x as many");
    verdict(ratio >= 1.0 && headroom >= 2.0, measured)
}

fn others(results: &Results) -> Option<Verdict> {
    let cases = Vec::from_iter(cases::all().into_iter().filter(Case::is_variation));
    let judged = Vec::from_iter(cases.iter().filter_map(|case| Some((case.name, holds(results, case)?))));
    let missed = Vec::from_iter(judged.iter().filter(|(_, holds)| !holds).map(|(name, _)| format!("`{name}`")));
    let mut measured = format!("{} of {} hold", judged.len() - missed.len(), cases.len());
    if !missed.is_empty() {
        measured += &format!("; not {}", missed.join(", "));
    }
    if judged.len() < cases.len() {
        measured += &format!("; {} not run", cases.len() - judged.len());
    }
    verdict(missed.is_empty() && judged.len() == cases.len(), measured).filter(|_| !judged.is_empty())
}

/// A trickle's rate is fixed, so its speed is its latency.
fn holds(results: &Results, case: &Case) -> Option<bool> {
    let standing = results.of(case.name);
    let is_as_fast = if case.job.pause_ms > 0 { standing.ratio(P50Us)? <= 1.0 } else { standing.ratio(Rate)? >= 1.0 };
    let (cpu, is_near_floor) = (standing.ratio(CpuNs)?, standing.floors().is_some_and(|floors| floors <= 1.5));
    Some(is_as_fast && (cpu <= 0.5 || cpu <= 1.0 && is_near_floor))
}

fn latency(results: &Results) -> Option<Verdict> {
    let case = results.of("latency");
    let (p50, p99) = (case.ratio(P50Us)?, case.ratio(P99Us)?);
    verdict(p50 <= 1.0 && p99 <= 1.0, format!("p50 {p50:.2}x, p99 {p99:.2}x"))
}

fn memory(results: &Results) -> Option<Verdict> {
    let beyond = |case: Case| Some((case.name, results.of(case.name).ours(MibBeyondPool)?));
    let all = Vec::from_iter(cases::all().into_iter().filter_map(beyond));
    let (base, over) = (results.of("base").ours(MibBeyondPool)?, all.iter().filter(|it| it.1 > 4.0).count());
    let (worst, most) = all.iter().max_by(|a, b| a.1.total_cmp(&b.1))?;
    verdict(over == 0, format!("plus {base:.1} MiB in `base`, {most:.1} at most (`{worst}`); over in {over} cases"))
}

fn scale(results: &Results) -> Option<Verdict> {
    let over_base = |case| Some(results.of(case).ours(CpuNs)? / results.of("base").ours(CpuNs)?);
    let (partitions, pool) = (over_base("partitions-1000")?, over_base("full-pool")?);
    verdict(partitions <= 2.0 && pool <= 2.0, format!("{partitions:.2}x, and {pool:.2}x"))
}

fn consumer(results: &Results) -> Option<Verdict> {
    let ratio = results.of("consuming").ratio(CpuNs)?;
    let (mut is_met, mut measured) = (ratio <= 0.25, format!("{ratio:.2}"));
    for codec in ["gzip", "snappy", "lz4", "zstd"] {
        let ratio = results.of(&format!("consuming-{codec}")).ratio(CpuNs);
        is_met &= ratio.is_some_and(|ratio| ratio <= 2.0 / 3.0);
        measured += &ratio.map_or(format!(", {codec} not run"), |ratio| format!(", {codec} {ratio:.2}"));
    }
    verdict(is_met, measured)
}

fn small_transactions(results: &Results) -> Option<Verdict> {
    let case = results.of("transactions-10");
    let ratio = case.ratio(Rate)?;
    verdict(ratio > 1.0, format!("{ratio:.2}x, at {:.0} a second", case.ours(Rate)? / 10.0))
}

fn large_transactions(results: &Results) -> Option<Verdict> {
    let ratio = results.of("transactions-10k").ratio(CpuNs)?;
    verdict(ratio <= 0.25, format!("{ratio:.2}"))
}

#[cfg(test)]
mod tests {
    use workload::Report;

    use super::*;
    use crate::client::Client::{self, Batchling, Floor, FranzGo, Java};
    use crate::results::Run;

    /// Each run is its client, round, CPU per record and rate.
    fn results(case: &str, runs: &[(Client, u32, f64, f64)]) -> Results {
        let mut results = Results::default();
        for &(client, round, cpu_ns_per_record, records_per_second) in runs {
            let outcome = Ok(Report { cpu_ns_per_record, records_per_second, ..Report::default() });
            results.add(Run { case: case.into(), client, round, machine: String::new(), outcome });
        }
        results
    }

    #[test]
    fn each_ratio_sets_our_latest_median_against_the_peer_that_is_best_at_it() {
        let stale = [(Batchling, 1, 1.0, 99.0), (Batchling, 2, 1.0, 99.0)];
        let ours = [(Batchling, 1, 900.0, 1.0), (Batchling, 2, 100.0, 30.0), (Batchling, 3, 90.0, 40.0)];
        let others =
            [(FranzGo, 1, 300.0, 5.0), (FranzGo, 2, 500.0, 5.0), (Java, 1, 800.0, 10.0), (Floor, 1, 50.0, 80.0)];
        let results = results("base", &[&stale[..], &ours, &others].concat());
        let base = results.of("base");
        assert_eq!((base.ratio(CpuNs), base.ratio(Rate), base.floors()), (Some(0.25), Some(3.0), Some(2.0)));
        assert!(cpu(&results).unwrap().is_met);
        assert!(!ceiling(&results).unwrap().is_met);
        assert!(consumer(&results).is_none());
    }

    #[test]
    fn a_variation_must_be_as_fast_and_either_halve_the_cpu_or_be_near_the_floor() {
        let case = cases::all().into_iter().find(|case| case.name == "lz4").unwrap();
        for (cpu_ns, rate, floor_ns, expected) in [
            (50.0, 10.0, 10.0, true),
            (50.0, 9.0, 50.0, false),
            (90.0, 10.0, 60.0, true),
            (90.0, 10.0, 59.0, false),
            (101.0, 10.0, 99.0, false),
        ] {
            let runs = [(Batchling, 1, cpu_ns, rate), (Java, 1, 100.0, 10.0), (Floor, 1, floor_ns, 1.0)];
            assert_eq!(holds(&results("lz4", &runs), &case), Some(expected), "{runs:?}");
        }
    }
}
