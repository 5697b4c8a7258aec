//! Building a client, and running it once.

use std::collections::BTreeMap;
use std::num::NonZero;
use std::ops::RangeInclusive;
use std::time::Instant;
use std::{fmt, thread};

use anyhow::{Context, Result, anyhow};
use batchling_bench::{Program, output};
use clap::ValueEnum;
use serde::{Deserialize, Serialize};
use workload::{Codec, Job, Report, Style};

use crate::cases::{Broker, Case, Interface, LINGER_MS, MEMORY_BYTES};
use crate::corpus;

/// A run that takes longer has hung.
const TIMEOUT: [&str; 4] = ["timeout", "--foreground", "--signal=KILL", "40s"];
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

    /// The levels of compression that it can be given in a case, from the fastest.
    ///
    /// snappy has none. lz4 has one fast mode, which each client uses by default.
    pub fn levels(self, case: &Case) -> Option<RangeInclusive<i32>> {
        match (self, case.job.codec) {
            _ if case.job.style == Style::Consume => None,
            (Self::FranzGo, Codec::Zstd) => Some(1..=4),
            (Self::FranzGo | Self::Librdkafka | Self::Java, Codec::Gzip | Codec::Zstd) => Some(1..=9),
            _ => None,
        }
    }

    /// The name that `tests/bench/prepare` knows its program by.
    pub fn program(self, case: &Case) -> String {
        match self {
            Self::Batchling if case.interface != Interface::Library => "batchling-cli".into(),
            Self::Floor if case.broker != Broker::Discarding => "kafka-floor".into(),
            _ => self.to_string(),
        }
    }

    /// The case's job, with what this client needs to be at its best. batchling keeps its defaults.
    pub fn job(self, case: &Case) -> Job {
        let topics = (0..case.topics).map(|index| format!("bench-{index}")).collect();
        let mut job = Job { topics, ..case.job.clone() };
        match self {
            Self::Batchling => job.defaults |= (job.linger_ms, job.memory_bytes) == (LINGER_MS, MEMORY_BYTES),
            Self::Java => {
                job.batch_bytes = Some(job.whole_batch_bytes());
                if job.warm_up_seconds > 0.0 || case.interface == Interface::Perf {
                    job.warm_up_seconds = JAVA_WARM_UP_SECONDS;
                }
            }
            // A client may compress on every core, so one thread's rate would be no limit.
            Self::Floor if job.codec != Codec::None => {
                job.threads = thread::available_parallelism().map_or(1, NonZero::get) as u64;
            }
            Self::Floor if job.style != Style::Typed => job.style = Style::Plain,
            _ => {}
        }
        job
    }
}

/// Each program by its name. One that does not build fails only its own runs.
pub struct Programs(BTreeMap<String, Result<Program>>);

impl Programs {
    pub fn prepare(names: impl IntoIterator<Item = String>) -> Self {
        Self(names.into_iter().map(|name| (name.clone(), Program::prepare(&name))).collect())
    }

    /// Fails unless all have been built.
    pub fn check(&self) -> Result<()> {
        self.0.keys().try_for_each(|name| self.get(name).map(drop))
    }

    pub fn get(&self, name: &str) -> Result<&Program> {
        self.0[name].as_ref().map_err(|_| anyhow!("{name} did not build"))
    }

    pub fn run(&self, client: Client, case: &Case, job: &Job) -> Result<Report> {
        let program = self.get(&client.program(case))?;
        let mut command = program.command(&TIMEOUT);
        let target = ["-b", &job.broker, "-t", &job.topics[0]];
        match (client, case.interface) {
            (_, Interface::File) => return send_file(program, client, target, job),
            (Client::Batchling, Interface::Perf) => command.arg("perf").args(target).args(perf_flags(job)),
            _ => command.arg(serde_json::to_string(job)?),
        };
        let json = output(&mut command).map_err(|error| anyhow!("{}", error.root_cause()))?;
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
fn send_file(program: &Program, client: Client, target: [&str; 4], job: &Job) -> Result<Report> {
    let file = corpus::lines(job.records)?;
    let mode = if client == Client::Kcat { &["-P", "-Xenable.idempotence=true"][..] } else { &["produce"] };
    let mut command =
        program.command(&[&TIMEOUT[..], &["time", "--output=/dev/stdout", "--format=[%U,%S,%M]"]].concat());
    command.args(mode).args(target);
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
