//! What the benchmarks share: their programs, their brokers, and the way that they give a verdict.

mod broker;
mod process;

use std::env;
use std::process::ExitCode;

use batchling_kafka::{Cluster, Kafka};

pub use broker::DiscardingBroker;
pub use process::{KilledOnDrop, Program, output, wait_until};

/// A benchmark that meets its targets starts its last line with this.
pub const MET: &str = "Met: ";
/// A benchmark that misses one starts its last line with this.
pub const MISSED: &str = "Missed: ";

/// Prints a benchmark's last line, and gives its exit status.
pub fn conclude(is_met: bool, measured: &str) -> ExitCode {
    println!("\n{}{measured}", if is_met { MET } else { MISSED });
    if is_met { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

/// The Kafka that `BATCHLING_KAFKA` names, or else one new broker, which runs until the cluster is dropped.
pub fn kafka() -> (Kafka, Option<Cluster>) {
    if env::var_os("BATCHLING_KAFKA").is_some() {
        return (batchling_kafka::shared(), None);
    }
    let cluster = Cluster::with_brokers(1).at_full_speed().start();
    (Kafka::clone(&cluster), Some(cluster))
}

/// Three significant digits, or more before the point, with commas.
pub fn number(value: f64) -> String {
    match value {
        ..0.9995 => format!("{value:.3}"),
        ..10.0 => format!("{value:.2}"),
        ..100.0 => format!("{value:.1}"),
        _ => {
            let digits = format!("{value:.0}");
            Vec::from_iter(digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy)).join(",")
        }
    }
}
