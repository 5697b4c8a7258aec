//! The benchmarks that have peers and targets of their own. Each is a group of `tests/run`.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::Result;
use batchling_bench::{MET, MISSED};

use crate::judge::Verdict;

pub struct Suite {
    pub name: &'static str,
    pub about: &'static str,
    pub target: &'static str,
    /// The group, and its arguments.
    group: &'static [&'static str],
    /// What it builds with `tests/bench/prepare`.
    pub programs: &'static [&'static str],
    pub needs_kafka: bool,
}

pub const ALL: [Suite; 5] = [
    Suite {
        name: "listener",
        about: "a listener with dead letters, beside Spring Kafka's",
        target: "rate ≥ 5x Spring's",
        group: &["bench-listener"],
        programs: &["listen"],
        needs_kafka: true,
    },
    Suite {
        name: "command",
        about: "`batchling consume` beside kcat",
        target: "rate ≥ 3x kcat's, in memory that does not grow",
        group: &["bench-consume"],
        programs: &["batchling-cli"],
        needs_kafka: true,
    },
    Suite {
        name: "spool",
        about: "the spool beside plain writes, SQLite and rsyslog",
        target: "those of its own table",
        group: &["bench-spool", "--rounds=3"],
        programs: &["spool-driver", "rsyslog"],
        needs_kafka: true,
    },
    Suite {
        name: "rabbitmq",
        about: "the publisher beside lapin and amqprs",
        target: "CPU ≤ 0.25x peer",
        group: &["bench-amqp"],
        programs: &["amqp-perf"],
        needs_kafka: false,
    },
    Suite {
        name: "device",
        about: "instructions on a Cortex-M3, with a 4 KiB pool",
        target: "≤ 2,000 instructions a record",
        group: &["bench-device"],
        programs: &[],
        needs_kafka: false,
    },
];

impl Suite {
    /// Keeps what it prints beside the `results`, and gives that too.
    pub fn run(&self, kafka: Option<&str>, results: &Path) -> Result<String> {
        let mut command = Command::new("tests/run");
        command.args(self.group).envs(kafka.map(|address| ("BATCHLING_KAFKA", address)));
        let printed = String::from_utf8(command.stderr(Stdio::inherit()).output()?.stdout)?;
        fs::write(self.file(results), &printed)?;
        Ok(printed)
    }

    /// The verdict of its latest run, and what that measured. There is none if it has not run to its end.
    pub fn verdict(&self, results: &Path) -> Option<(Verdict, String)> {
        let printed = fs::read_to_string(self.file(results)).ok()?;
        let starts_with = |(start, verdict)| Some((verdict, printed.lines().last()?.strip_prefix(start)?.into()));
        [(MET, Verdict::Met), (MISSED, Verdict::Missed)].into_iter().find_map(starts_with)
    }

    fn file(&self, results: &Path) -> PathBuf {
        results.with_extension(format!("{}.txt", self.name))
    }
}
