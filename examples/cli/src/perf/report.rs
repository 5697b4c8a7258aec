//! The figures of a run, for people or as JSON.

use std::io::{self, Write};
use std::time::Duration;

pub struct Report {
    records: u64,
    value_bytes: u32,
    seconds: f64,
    /// Sorted, with the shortest first.
    latencies: Vec<Duration>,
    usage: Option<Usage>,
}

/// What the whole process has used since it started.
#[derive(Clone, Copy)]
struct Usage {
    cpu_ns: f64,
    peak_rss_bytes: f64,
}

impl Report {
    pub fn new(records: u64, value_bytes: u32, elapsed: Duration, mut latencies: Vec<Duration>) -> Self {
        let usage = Usage::now();
        latencies.sort_unstable();
        Self { records, value_bytes, seconds: elapsed.as_secs_f64(), latencies, usage }
    }

    pub fn print(&self, json: bool) -> io::Result<()> {
        writeln!(io::stdout(), "{}", if json { self.json() } else { self.text() })
    }

    fn percentile(&self, rank: usize) -> Duration {
        self.latencies.get(self.latencies.len().saturating_sub(1) * rank / 100).copied().unwrap_or_default()
    }

    fn json(&self) -> String {
        let Self { records, seconds, usage, .. } = *self;
        let rate = records as f64 / seconds;
        let cpu = usage.map_or("null".into(), |usage| format!("{:.1}", usage.cpu_ns / records as f64));
        let peak = usage.map_or("null".into(), |usage| format!("{:.0}", usage.peak_rss_bytes));
        let [p50, p99, max] = [50, 99, 100].map(|rank| self.percentile(rank).as_micros());
        format!(
            "{{\"records\":{records},\"seconds\":{seconds:.3},\"records_per_second\":{rate:.0},\
             \"cpu_ns_per_record\":{cpu},\"peak_rss_bytes\":{peak},\
             \"latency_us\":{{\"p50\":{p50},\"p99\":{p99},\"max\":{max}}}}}"
        )
    }

    fn text(&self) -> String {
        let Self { records, seconds, .. } = *self;
        let rate = records as f64 / seconds;
        let megabytes = rate * f64::from(self.value_bytes) / 1e6;
        let [p50, p99, max] = [50, 99, 100].map(|rank| self.percentile(rank).as_secs_f64() * 1e3);
        let mut text = format!(
            "records      {records} acknowledged in {seconds:.3} s\n\
             throughput   {rate:.0} records/s, {megabytes:.1} MB/s of values\n\
             latency      p50 {p50:.2} ms, p99 {p99:.2} ms, max {max:.2} ms, from a sample of {}",
            self.latencies.len(),
        );
        if let Some(Usage { cpu_ns, peak_rss_bytes }) = self.usage {
            let (cpu, peak) = (cpu_ns / records as f64, peak_rss_bytes / f64::from(1 << 20));
            text += &format!("\nCPU          {cpu:.1} ns per record\npeak memory  {peak:.1} MiB");
        }
        text
    }
}

impl Usage {
    #[cfg(unix)]
    fn now() -> Option<Self> {
        use nix::sys::resource::{UsageWho, getrusage};
        use nix::sys::time::TimeValLike;

        let usage = getrusage(UsageWho::RUSAGE_SELF).ok()?;
        let rss_unit = if cfg!(target_vendor = "apple") { 1.0 } else { 1024.0 };
        Some(Self {
            cpu_ns: (usage.user_time() + usage.system_time()).num_nanoseconds() as f64,
            peak_rss_bytes: usage.max_rss() as f64 * rss_unit,
        })
    }

    #[cfg(not(unix))]
    fn now() -> Option<Self> {
        None
    }
}
