//! Choosing the level at which a peer compresses as well as batchling does.

use anyhow::{Context, Result};
use workload::Job;

use crate::cases::Case;
use crate::client::Client;
use crate::stage::Stage;

/// A peer's ratio counts as equal from this share of batchling's.
const EQUAL: f64 = 0.98;
/// They fill one batch of the largest size for each partition.
const TRIAL_RECORDS: u64 = 60_000;

/// The lowest level that reaches batchling's ratio. A peer with no such level keeps its default.
pub fn choose(stage: &Stage, case: &Case, peer: Client) -> Result<Option<i32>> {
    let Some(levels) = peer.levels(case) else { return Ok(None) };
    let ratio = |client, level| {
        // The long linger keeps a client that has not warmed up from sending small batches.
        let job = Job { level, records: TRIAL_RECORDS, seconds: 20.0, linger_ms: 1000, ..case.job.clone() };
        let report = stage.run(client, &Case { job: Job { warm_up_seconds: 0.0, ..job }, ..case.clone() })?;
        report.compression_ratio.context("the broker counted no bytes")
    };
    let ours = ratio(Client::Batchling, None)?;
    for level in levels {
        if ratio(peer, Some(level))? >= EQUAL * ours {
            return Ok(Some(level));
        }
    }
    Ok(None)
}
