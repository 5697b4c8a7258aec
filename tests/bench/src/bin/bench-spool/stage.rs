//! Running the driver's jobs in one folder, and checking their counts against the broker's.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use batchling_bench::{DiscardingBroker, Program, output};
use workload::spool::{Job, Report, Task};

/// The size of a spool by default.
const FILE_LEN: u64 = 1 << 30;

pub struct Stage {
    pub folder: PathBuf,
    pub rounds: u32,
    pub shrink: u64,
    driver: Program,
    broker: Program,
}

/// What the timed part of a job has asked of its files.
#[derive(Default)]
pub struct Calls {
    pub syncs: u64,
    pub bytes_written: u64,
}

impl Stage {
    pub fn new(folder: PathBuf, rounds: u32, shrink: u64) -> Result<Self> {
        let (driver, broker) = (Program::prepare("spool-driver")?, Program::prepare(DiscardingBroker::PROGRAM)?);
        Ok(Self { folder: folder.canonicalize()?, rounds, shrink, driver, broker })
    }

    /// A job on the stage's file, with so many `records` unless the run is shrunk.
    pub fn job(&self, task: Task, records: u64) -> Job {
        let (file, records) = (Some(self.folder.join("file")), records / self.shrink);
        Job { task, file, file_len: FILE_LEN, topic: "bench-0".into(), records, ..Job::default() }
    }

    pub fn run(&self, job: &Job) -> Result<Report> {
        self.run_under(&[], job)
    }

    fn run_under(&self, wrapper: &[&str], job: &Job) -> Result<Report> {
        let json = output(self.driver.command(wrapper).arg(serde_json::to_string(job)?))?;
        serde_json::from_str(&json).with_context(|| format!("the driver printed {json}"))
    }

    pub fn start_broker(&self) -> Result<DiscardingBroker> {
        DiscardingBroker::start(&self.broker, 6)
    }

    /// Runs `job` against a discarding broker of its own, which must get so many `records`.
    pub fn deliver(&self, job: &Job, records: u64) -> Result<Report> {
        let mut broker = self.start_broker()?;
        let report = self.run(&Job { broker: Some(broker.address.clone()), ..job.clone() })?;
        let delivered = broker.records()?;
        ensure!(delivered == records, "the broker has got {delivered} of {records} records");
        Ok(Report { records, ..report })
    }

    /// Runs `job` under strace, with a discarding broker if it `is_online`.
    pub fn trace(&self, job: &Job, is_online: bool) -> Result<Calls> {
        let broker = is_online.then(|| self.start_broker()).transpose()?;
        let log = self.folder.join("strace");
        let flags = "strace --follow-forks --seccomp-bpf --successful-only -ttt --decode-fds=path --string-limit=0 \
                     --trace=fdatasync,fsync,write,writev,pwrite64,pwritev --output";
        let strace = Vec::from_iter(flags.split(' ').chain(log.to_str()));
        let report =
            self.run_under(&strace, &Job { broker: broker.as_ref().map(|it| it.address.clone()), ..job.clone() })?;
        let (mut calls, folder) = (Calls::default(), format!("<{}/", self.folder.display()));
        for line in fs::read_to_string(log)?.lines().filter(|line| line.contains(&folder)) {
            let words = Vec::from_iter(line.split_whitespace());
            let [_thread, time, call, .., result] = words[..] else { continue };
            if (report.began..=report.began + report.seconds).contains(&time.parse()?) {
                calls.syncs += u64::from(call.contains("sync("));
                calls.bytes_written += result.parse::<u64>()?;
            }
        }
        ensure!(calls.syncs > 0 || job.only_late, "strace has seen no sync");
        Ok(calls)
    }

    pub fn evict(&self) -> Result<()> {
        self.run(&self.job(Task::Evict, 0)).map(drop)
    }

    /// Deletes every file, and waits for the file system, so that the next case does not pay for that.
    pub fn clear(&self) -> Result<()> {
        fs::read_dir(&self.folder)?.try_for_each(|entry| fs::remove_file(entry?.path()))?;
        Ok(fs::File::open(&self.folder)?.sync_all()?)
    }

    pub fn free_bytes(&self) -> Result<u64> {
        let lines = output(Command::new("df").args(["--block-size=1", "--output=avail"]).arg(&self.folder))?;
        Ok(lines.lines().last().context("df has printed nothing")?.trim().parse()?)
    }
}
