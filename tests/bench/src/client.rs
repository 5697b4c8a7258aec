//! Building a client, and timing one run of it.

use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use batchling_real::Kafka;
use serde::Deserialize;

use crate::cases::Case;

pub const OURS: &str = "batchling";
/// The names that `tests/bench/prepare` knows.
pub const CLIENTS: [&str; 4] = [OURS, "franz-go", "librdkafka", "java"];

/// With these, a run of any length leaves little on the disk.
const TOPIC_CONFIGS: &[(&str, &str)] = &[("retention.bytes", "134217728"), ("segment.bytes", "134217728")];

/// What a client prints after a run. It counts only acknowledged records.
#[derive(Debug, Deserialize)]
pub struct Run {
    pub records: u64,
    pub records_per_second: f64,
    pub cpu_ns_per_record: f64,
    pub peak_rss_bytes: f64,
    pub latency_us: Latency,
}

#[derive(Debug, Deserialize)]
pub struct Latency {
    pub p50: f64,
    pub p99: f64,
}

pub struct Client {
    pub name: String,
    command: Vec<String>,
}

impl Client {
    pub fn prepare(name: &str) -> Result<Self> {
        let script = concat!(env!("CARGO_MANIFEST_DIR"), "/prepare");
        let command = output(Command::new(script).arg(name)).with_context(|| format!("building {name}"))?;
        Ok(Self { name: name.into(), command: command.lines().map(String::from).collect() })
    }

    /// Runs the case on a new topic, and checks the client's count against the broker's.
    pub fn run(&self, case: &Case, kafka: &Kafka) -> Result<Run> {
        let topic = kafka.new_topic(case.partitions, TOPIC_CONFIGS);
        let mut command = Command::new(&self.command[0]);
        command
            .args(&self.command[1..])
            .args(["-b", kafka.bootstrap(), "-t", &topic, "--json"])
            .args(case.flags().split(' '));
        let json = output(&mut command).with_context(|| format!("running {}", self.name))?;
        let run: Run = serde_json::from_str(&json).with_context(|| format!("{} printed {json}", self.name))?;
        let stored: u64 = kafka.end_offsets(&topic).iter().sum();
        kafka.delete_topic(&topic);
        // A client that warms up first has sent more than it counts.
        ensure!(
            run.records == case.records && stored >= run.records,
            "of {} records, {} counted {} and the broker took {stored}",
            case.records,
            self.name,
            run.records,
        );
        Ok(run)
    }
}

fn output(command: &mut Command) -> Result<String> {
    let output = command.stderr(Stdio::inherit()).output()?;
    ensure!(output.status.success(), "it ended with {}", output.status);
    Ok(String::from_utf8(output.stdout)?)
}
