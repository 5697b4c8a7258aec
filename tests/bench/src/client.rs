//! Building a client, and running it once.

use std::collections::HashMap;
use std::fmt;
use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use serde::{Deserialize, Serialize};
use workload::{Codec, Job, Report, Style};

use crate::cases::{Case, Kind};
use crate::corpus;

/// A run that takes longer has hung.
const LIMIT: &str = "90s";
/// How long the JVM takes to compile the Java client.
const JAVA_WARM_UP_SECONDS: f64 = 3.0;

#[derive(Clone, Copy, Debug, Deserialize, Eq, Ord, PartialEq, PartialOrd, Serialize, ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Client {
    Batchling,
    FranzGo,
    Librdkafka,
    Java,
    Rskafka,
    Partitionline,
    Kcat,
    Floor,
}

impl fmt::Display for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.to_possible_value().ok_or(fmt::Error)?.get_name())
    }
}

impl Client {
    pub fn is_peer(self) -> bool {
        !matches!(self, Self::Batchling | Self::Floor)
    }

    /// Why it sits a case out.
    pub fn excuse(self, case: &Case) -> Option<&'static str> {
        (self == Self::Partitionline && case.job.codec == Codec::Zstd).then_some("it has no zstd")
    }

    /// The name that `tests/bench/prepare` knows its program by.
    pub fn program(self, case: &Case) -> String {
        match (self, case.kind) {
            (Self::Batchling, Kind::Perf | Kind::File) => "batchling-cli".into(),
            _ => self.to_string(),
        }
    }

    /// What it needs to be at its best.
    pub fn suit(self, job: &mut Job) {
        if self == Self::Java {
            job.batch_bytes = Some(job.whole_batch_bytes());
            if job.records > 1 {
                job.warm_up_seconds = JAVA_WARM_UP_SECONDS;
            }
        }
        if self == Self::Floor && job.style != Style::Typed {
            job.style = Style::Plain;
        }
    }
}

/// Each program's command line.
pub struct Programs(HashMap<String, Vec<String>>);

impl Programs {
    /// One that does not build fails only its own runs.
    pub fn prepare(names: impl IntoIterator<Item = String>) -> Self {
        let prepare = |name: String| {
            let command = output(Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/prepare")).arg(&name)).ok()?;
            Some((name, command.lines().map(String::from).collect()))
        };
        Self(names.into_iter().filter_map(prepare).collect())
    }

    pub fn words(&self, name: &str) -> Result<&[String]> {
        Ok(self.0.get(name).with_context(|| format!("{name} did not build"))?)
    }

    pub fn run(&self, client: Client, case: &Case, job: &Job) -> Result<Report> {
        let program = self.words(&client.program(case))?;
        let mut command = Command::new("timeout");
        command.args(["--foreground", "--signal=KILL", LIMIT]);
        let target = ["-b", &job.broker, "-t", &job.topics[0]];
        match (client, case.kind) {
            (_, Kind::File) => return send_file(command, program, client, target, job),
            (Client::Batchling, Kind::Perf) => command.args(program).arg("perf").args(target).args(perf_flags(job)),
            _ => command.args(program).arg(serde_json::to_string(job)?),
        };
        let json = output(&mut command)?;
        serde_json::from_str(&json).with_context(|| format!("it printed {json}"))
    }
}

fn perf_flags(job: &Job) -> Vec<String> {
    let mut flags = vec![
        "--json".into(),
        format!("--records={}", job.records),
        format!("--size={}", job.value_bytes),
        format!("--keys={}", job.keys),
        format!("-Xbuffer.memory={}", job.memory_bytes),
        format!("-Xlinger.ms={}", job.linger_ms),
    ];
    flags.extend(job.batch_bytes.map(|bytes| format!("-Xbatch.size={bytes}")));
    flags
}

/// A command reports nothing itself, so GNU time does.
fn send_file(mut command: Command, program: &[String], client: Client, target: [&str; 4], job: &Job) -> Result<Report> {
    let file = corpus::lines(job.records)?;
    let mode = if client == Client::Kcat { &["-P", "-Xenable.idempotence=true"][..] } else { &["produce"] };
    command.args(["time", "--output=/dev/stdout", "--format=[%U,%S,%M]"]).args(program).args(mode).args(target);
    let started = Instant::now();
    let (user, system, kilobytes): (f64, f64, u64) = serde_json::from_str(&output(command.args(["-l", &file]))?)?;
    Ok(Report {
        records: job.records,
        records_per_second: job.records as f64 / started.elapsed().as_secs_f64(),
        cpu_ns_per_record: (user + system) * 1e9 / job.records as f64,
        peak_rss_bytes: kilobytes * 1024,
        ..Report::default()
    })
}

pub fn output(command: &mut Command) -> Result<String> {
    let output = command.stderr(Stdio::inherit()).output()?;
    ensure!(output.status.success(), "it ended with {}", output.status);
    Ok(String::from_utf8(output.stdout)?)
}
