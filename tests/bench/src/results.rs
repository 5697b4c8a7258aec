//! The file of results, one run on each line, and the medians in it.

use std::fs::{self, File};
use std::io::Write;
use std::path::Path;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use workload::Report;

use crate::client::Client;

#[derive(Deserialize, Serialize)]
pub struct Run {
    pub case: String,
    pub client: Client,
    /// From 1. A first round starts its client's results for the case afresh.
    pub round: u32,
    pub machine: String,
    pub outcome: Result<Report, String>,
}

/// Something to compare clients by.
#[derive(Clone, Copy, PartialEq)]
pub enum Figure {
    CpuNs,
    Rate,
    P50Us,
    P99Us,
    ResidentMib,
    MibBeyondPool,
}

impl Figure {
    fn of(self, report: &Report) -> Option<f64> {
        let mebibytes = |bytes| bytes as f64 / f64::from(1 << 20);
        Some(match self {
            Self::CpuNs => report.cpu_ns_per_record,
            Self::Rate => report.records_per_second,
            Self::P50Us => report.latency_us?.p50,
            Self::P99Us => report.latency_us?.p99,
            Self::ResidentMib => mebibytes(report.peak_rss_bytes),
            Self::MibBeyondPool => mebibytes(report.peak_rss_bytes) - mebibytes(report.pool_peak_bytes?),
        })
    }
}

#[derive(Default)]
pub struct Results(Vec<Run>);

impl Results {
    pub fn load(path: &Path) -> Result<Self> {
        let mut results = Self::default();
        File::options().append(true).create(true).open(path)?;
        for (number, line) in (1..).zip(fs::read_to_string(path)?.lines()) {
            results.add(serde_json::from_str(line).with_context(|| format!("{}:{number}", path.display()))?);
        }
        Ok(results)
    }

    pub fn record(&mut self, run: Run, path: &Path) -> Result<()> {
        File::options().append(true).open(path)?.write_all((serde_json::to_string(&run)? + "\n").as_bytes())?;
        self.add(run);
        Ok(())
    }

    pub fn add(&mut self, run: Run) {
        self.0.retain(|old| run.round > 1 || (&old.case, old.client) != (&run.case, run.client));
        self.0.push(run);
    }

    pub fn runs(&self) -> &[Run] {
        &self.0
    }

    pub fn of<'a>(&'a self, case: &str) -> Standing<'a> {
        Standing(self.0.iter().filter(|run| run.case == case).collect())
    }
}

/// The runs of one case.
pub struct Standing<'a>(Vec<&'a Run>);

impl Standing<'_> {
    /// In order.
    pub fn figures(&self, client: Client, figure: Figure) -> Vec<f64> {
        let runs = self.0.iter().filter(|run| run.client == client);
        let mut figures = Vec::from_iter(runs.filter_map(|run| figure.of(run.outcome.as_ref().ok()?)));
        figures.sort_by(f64::total_cmp);
        figures
    }

    pub fn median(&self, client: Client, figure: Figure) -> Option<f64> {
        let sorted = self.figures(client, figure);
        Some(sorted.get(sorted.len() / 2)?.midpoint(sorted[(sorted.len() - 1) / 2]))
    }

    pub fn ours(&self, figure: Figure) -> Option<f64> {
        self.median(Client::Batchling, figure)
    }

    /// The best at this figure, which need not be the best at another.
    pub fn best_peer(&self, figure: Figure) -> Option<(Client, f64)> {
        let peers = self.0.iter().map(|run| run.client).filter(|client| client.is_peer());
        let medians = peers.filter_map(|peer| Some((peer, self.median(peer, figure)?)));
        let cost = |value: f64| if figure == Figure::Rate { -value } else { value };
        medians.min_by(|a, b| cost(a.1).total_cmp(&cost(b.1)))
    }

    /// Our median over the best peer's.
    pub fn ratio(&self, figure: Figure) -> Option<f64> {
        Some(self.ours(figure)? / self.best_peer(figure)?.1)
    }

    /// Our CPU per record over the floor's.
    pub fn floors(&self) -> Option<f64> {
        Some(self.ours(Figure::CpuNs)? / self.median(Client::Floor, Figure::CpuNs)?)
    }

    /// Whether a peer is so far behind the best, at every figure, that more rounds would hardly make it the best.
    pub fn is_outclassed(&self, client: Client) -> bool {
        let is_close = |figure| {
            let ratio = self.median(client, figure)? / self.best_peer(figure)?.1;
            (ratio.max(1.0 / ratio) < 1.4).then_some(())
        };
        let speed = if self.best_peer(Figure::P50Us).is_some() { Figure::P50Us } else { Figure::Rate };
        client.is_peer() && is_close(Figure::CpuNs).or(is_close(speed)).is_none()
    }
}
