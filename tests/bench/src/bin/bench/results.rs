//! The file of results, one run on each line, and the medians in it.

use std::fs::{self, File};
use std::io::Write;
use std::path::Path;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use workload::Report;

use crate::client::Client;

/// A peer that is this many times behind the best one would hardly become the best in a later round.
const FAR_BEHIND: f64 = 1.5;

#[derive(Deserialize, Serialize)]
pub struct Run {
    pub case: String,
    pub client: Client,
    /// From 1. A first round starts its client's results for the case afresh.
    pub round: u32,
    /// When the benchmark was started, in Unix seconds.
    pub started: u64,
    pub machine: String,
    pub value_bytes: usize,
    /// The level of compression that a peer was given.
    pub level: Option<i32>,
    pub outcome: Result<Report, String>,
}

/// Something to compare clients by.
#[derive(Clone, Copy, PartialEq)]
pub enum Figure {
    CpuNs,
    Rate,
    P50Us,
    P99Us,
    Compression,
    ResidentMib,
    MibBeyondPool,
}

impl Figure {
    pub fn of(self, report: &Report) -> Option<f64> {
        let mebibytes = |bytes| bytes as f64 / f64::from(1 << 20);
        Some(match self {
            Self::CpuNs => report.cpu_ns_per_record,
            Self::Rate => report.records_per_second,
            Self::P50Us => report.latency_us?.p50,
            Self::P99Us => report.latency_us?.p99,
            Self::Compression => report.compression_ratio?,
            Self::ResidentMib => mebibytes(report.peak_rss_bytes),
            Self::MibBeyondPool => mebibytes(report.peak_rss_bytes) - mebibytes(report.pool_peak_bytes?),
        })
    }

    /// How many times worse `value` is than `other`.
    pub fn times_worse(self, value: f64, other: f64) -> f64 {
        if matches!(self, Self::Rate | Self::Compression) { other / value } else { value / other }
    }
}

/// Some values of one figure.
#[derive(Clone, Copy)]
pub struct Spread {
    pub count: usize,
    pub least: f64,
    pub median: f64,
    pub most: f64,
}

impl Spread {
    pub fn of(values: impl IntoIterator<Item = f64>) -> Option<Self> {
        let mut sorted = Vec::from_iter(values);
        sorted.sort_by(f64::total_cmp);
        let (count, least, most) = (sorted.len(), *sorted.first()?, *sorted.last()?);
        Some(Self { count, least, median: sorted[count / 2].midpoint(sorted[(count - 1) / 2]), most })
    }
}

#[derive(Default)]
pub struct Results(Vec<Run>);

impl Results {
    pub fn load(path: &Path) -> Result<Self> {
        let mut results = Self::default();
        File::options().append(true).create(true).open(path)?;
        for (number, line) in (1..).zip(fs::read_to_string(path)?.lines()) {
            let run = serde_json::from_str(line);
            results
                .add(run.with_context(|| format!("line {number} of {} is no run: delete the file", path.display()))?);
        }
        Ok(results)
    }

    pub fn record(&mut self, run: Run, path: &Path) -> Result<()> {
        File::options().append(true).open(path)?.write_all((serde_json::to_string(&run)? + "\n").as_bytes())?;
        self.add(run);
        Ok(())
    }

    pub fn add(&mut self, run: Run) {
        let is_stale = |old: &Run| old.value_bytes != run.value_bytes || run.round == 1 && old.client == run.client;
        self.0.retain(|old| old.case != run.case || !is_stale(old));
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
    pub fn runs(&self) -> impl Iterator<Item = &Run> {
        self.0.iter().copied()
    }

    pub fn runs_of(&self, client: Client) -> impl Iterator<Item = &Run> {
        self.runs().filter(move |run| run.client == client)
    }

    pub fn in_round(&self, round: u32) -> Self {
        Self(self.0.iter().copied().filter(|run| run.round == round).collect())
    }

    pub fn spread(&self, client: Client, figure: Figure) -> Option<Spread> {
        Spread::of(self.runs_of(client).filter_map(|run| figure.of(run.outcome.as_ref().ok()?)))
    }

    pub fn median(&self, client: Client, figure: Figure) -> Option<f64> {
        Some(self.spread(client, figure)?.median)
    }

    pub fn ours(&self, figure: Figure) -> Option<f64> {
        self.median(Client::Batchling, figure)
    }

    /// The best at this figure, which need not be the best at another.
    pub fn best_peer(&self, figure: Figure) -> Option<(Client, f64)> {
        let peers = self.runs().map(|run| run.client).filter(|client| client.is_peer());
        let medians = peers.filter_map(|peer| Some((peer, self.median(peer, figure)?)));
        medians.min_by(|a, b| figure.times_worse(a.1, b.1).total_cmp(&1.0))
    }

    /// Whether a peer is near the best one at this figure.
    pub fn contends(&self, peer: Client, figure: Figure) -> bool {
        let medians = self.median(peer, figure).zip(self.best_peer(figure));
        medians.is_some_and(|(own, (_, best))| figure.times_worse(own, best) < FAR_BEHIND)
    }
}
