//! `spool-driver JOB`: does one job of the spool's benchmark, and prints its report.

mod with_batchling;
mod with_file;
mod with_sqlite;

use std::fs;
use std::time::{Instant, UNIX_EPOCH};

use anyhow::{Context, Result};
use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::TimeValLike;
use workload::spool::{Job, KEY_LEN, Report, Task, record};

/// How many different records there are.
const KEYS: u64 = 1024;

fn main() -> Result<()> {
    let job: Job = serde_json::from_str(&std::env::args().nth(1).context("usage: spool-driver JOB")?)?;
    let report = match job.task {
        Task::Store => with_batchling::store(&job),
        Task::Deliver => with_batchling::deliver(&job),
        Task::Start => with_batchling::start(&job),
        Task::SqliteStore => with_sqlite::store(&job),
        Task::SqliteDrain => with_sqlite::drain(&job),
        Task::Write => with_file::write(&job),
        Task::Evict => with_file::evict(&job),
    }?;
    println!("{}", serde_json::to_string(&Report { peak_bytes: peak_bytes()?, ..report })?);
    Ok(())
}

/// Times `work`, which gives its count of records.
fn timed(work: impl FnOnce() -> Result<u64>) -> Result<Report> {
    let (began, cpu_before, started) = (UNIX_EPOCH.elapsed()?.as_secs_f64(), cpu_seconds()?, Instant::now());
    let records = work()?;
    let (seconds, cpu_seconds) = (started.elapsed().as_secs_f64(), cpu_seconds()? - cpu_before);
    Ok(Report { records, began, seconds, cpu_seconds, peak_bytes: 0 })
}

fn cpu_seconds() -> Result<f64> {
    let usage = getrusage(UsageWho::RUSAGE_SELF)?;
    Ok((usage.user_time() + usage.system_time()).num_microseconds() as f64 / 1e6)
}

/// `getrusage` would count the parent's memory too, from before the `exec`.
fn peak_bytes() -> Result<u64> {
    let status = fs::read_to_string("/proc/self/status")?;
    let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).context("no VmHWM")?;
    Ok(line.trim_end_matches("kB").trim().parse::<u64>()? << 10)
}

/// Keys and values without end. They are made before the clock starts.
fn records() -> impl Iterator<Item = (&'static [u8], &'static [u8])> {
    let stock = Vec::from_iter((0..KEYS).map(|number| record(number).leak().split_at(KEY_LEN)));
    stock.leak().iter().copied().cycle()
}

/// The sizes of the job's commits.
fn commits(job: &Job) -> impl Iterator<Item = usize> {
    let size = job.commit.unwrap_or(job.records).max(1);
    (0..job.records).step_by(size as usize).map(move |first| size.min(job.records - first) as usize)
}
