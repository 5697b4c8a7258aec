//! Warming a client up, and timing it.

use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::TimeValLike;

use crate::items::Stock;
use crate::{Item, Items, Job, Latency, Report, Style};

/// One client. A record that fails must fail the run.
pub trait Driver: Sized + Sync {
    /// Starts the client.
    fn connect(job: &'static Job) -> Result<Self>;

    /// Sends the items in the job's style. Each sending thread calls it.
    fn send(&self, items: &mut Items) -> Result<()>;

    /// Waits until everything is acknowledged.
    fn flush(&self) -> Result<()>;

    /// Sends one item, and waits for its acknowledgement or its reply.
    fn round_trip(&self, item: Item) -> Result<()>;

    /// See [`Report::pool_peak_bytes`].
    fn pool_peak_bytes(&self) -> Option<u64> {
        None
    }
}

/// Does the job that this process was given, and prints its report.
pub fn drive<D: Driver>() -> Result<()> {
    let job = Job::given();
    let before = memory("VmRSS:")?;
    let stock = Stock::load(job)?;
    let stock_bytes = memory("VmRSS:")? - before;

    let mut meter = Meter::start()?;
    let driver = D::connect(job)?;
    let mut warm_up_records = 0;
    if job.warm_up_seconds > 0.0 {
        (warm_up_records, _) = pass(&driver, job, stock, job.warm_up_seconds, Duration::ZERO)?;
        meter = Meter::start()?;
    }
    let (records, latency_us) = pass(&driver, job, stock, job.seconds, Duration::from_millis(job.pause_ms))?;
    let report = meter.report(records)?;
    let (peak_rss_bytes, pool_peak_bytes) = (report.peak_rss_bytes - stock_bytes, driver.pool_peak_bytes());
    finish(&Report { warm_up_records, latency_us, peak_rss_bytes, pool_peak_bytes, ..report })
}

/// Times work that sends nothing and gives its count of records, and prints its report.
pub fn measure(work: impl FnOnce(&'static Job) -> Result<u64>) -> Result<()> {
    let meter = Meter::start()?;
    finish(&meter.report(work(Job::given())?)?)
}

/// Does not wait for the client to shut down.
fn finish(report: &Report) -> Result<()> {
    println!("{}", serde_json::to_string(report)?);
    std::process::exit(0)
}

fn pass(
    driver: &impl Driver,
    job: &Job,
    stock: Stock,
    seconds: f64,
    pause: Duration,
) -> Result<(u64, Option<Latency>)> {
    let deadline = Instant::now() + Duration::from_secs_f64(seconds);
    let share = |thread| Items::new(job, stock, (job.records + thread) / job.threads, deadline);
    if matches!(job.style, Style::OneAtATime | Style::RequestReply) {
        let time = |item| {
            thread::sleep(pause);
            let sent = Instant::now();
            driver.round_trip(item).map(|()| sent.elapsed())
        };
        let mut times = share(0).map(time).collect::<Result<Vec<_>>>()?;
        times.sort_unstable();
        let [p50, p99] = [50, 99].map(|rank| times[(times.len() - 1) * rank / 100].as_secs_f64() * 1e6);
        return Ok((times.len() as u64, Some(Latency { p50, p99 })));
    }
    let records = thread::scope(|scope| {
        let spawn = |mut items: Items| scope.spawn(move || driver.send(&mut items).map(|()| items.taken));
        let senders = Vec::from_iter((0..job.threads).map(share).map(spawn));
        senders.into_iter().map(|sender| sender.join().expect("a sender panicked")).sum::<Result<u64>>()
    })?;
    driver.flush()?;
    Ok((records, None))
}

struct Meter {
    started: Instant,
    cpu_ns: i64,
}

impl Meter {
    fn start() -> Result<Self> {
        let usage = getrusage(UsageWho::RUSAGE_SELF)?;
        Ok(Self { started: Instant::now(), cpu_ns: (usage.user_time() + usage.system_time()).num_nanoseconds() })
    }

    fn report(&self, records: u64) -> Result<Report> {
        let end = Self::start()?;
        Ok(Report {
            records,
            records_per_second: records as f64 / (end.started - self.started).as_secs_f64(),
            cpu_ns_per_record: (end.cpu_ns - self.cpu_ns) as f64 / records as f64,
            peak_rss_bytes: memory("VmHWM:")?,
            ..Report::default()
        })
    }
}

fn memory(field: &str) -> Result<u64> {
    let status = std::fs::read_to_string("/proc/self/status")?;
    let kilobytes = status.lines().find_map(|line| line.strip_prefix(field)?.strip_suffix("kB"));
    Ok(kilobytes.context("no figure for memory")?.trim().parse::<u64>()? * 1024)
}
