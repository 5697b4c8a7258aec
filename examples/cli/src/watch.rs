//! Waiting until a command's records are delivered: the line of progress, Ctrl-C, `--timeout` and the summary.
//!
//! The *work* reads the input and sends it. It may block on either for any time, so it has a thread of its own.

use std::io::{self, IsTerminal};
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use batchling_std::amqp::Reason;
use batchling_std::{Cause, ErrorCode, Trouble};

use crate::client::Client;
use crate::console::{counted, say, show_progress};
use crate::exit;
use crate::signals::Signals;
use crate::stall::Stall;
use crate::tally::Tally;

const POLL_INTERVAL: Duration = Duration::from_millis(100);
/// Work that takes less than this shows no progress.
const SHOW_PROGRESS_AFTER: Duration = Duration::from_millis(500);
/// The cause of a wait is printed after this long.
const EXPLAIN_AFTER: Duration = Duration::from_secs(2);
/// Signals this close together count as one, because `timeout` and `sudo` can pass one signal on twice.
const SAME_SIGNAL_WITHIN: Duration = Duration::from_millis(150);

/// The sending side of a command. It counts each outcome in the [`Tally`].
pub trait Sender {
    fn client(&self) -> Client<'_>;

    /// As [`Client::close`]. A command can add what only it knows.
    fn close(&self) -> Option<String> {
        self.client().close()
    }

    /// Lets the command look at its outcomes. It is called several times a second.
    fn poll(&self) {}
}

#[derive(clap::Args)]
pub struct Watch {
    /// Give up when records have waited this long with none acknowledged, beyond the time that a slow link needs
    #[arg(long, value_name = "SECONDS", default_value = "30", value_parser = seconds)]
    pub timeout: Duration,
}

/// Reads a flag's positive number of seconds.
pub fn seconds(text: &str) -> Result<Duration, &'static str> {
    let seconds = text.parse::<f64>().ok().filter(|&seconds| seconds > 0.0);
    let seconds = seconds.ok_or("expected a number of seconds above 0, such as 30 or 0.5")?;
    Ok(Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX))
}

impl Watch {
    /// Runs `work`, waits for the outcome of what it sent, and closes `sender`. Succeeds only if the work ran to its
    /// end and everything was delivered. No progress is shown over input that `is_interactive`.
    pub fn run(
        &self,
        tally: &Arc<Tally>,
        sender: &impl Sender,
        is_interactive: bool,
        work: impl FnOnce() -> Result<()> + Send + 'static,
    ) -> Result<()> {
        let signals = Signals::listen()?;
        signals.also_set(&tally.stopping)?;
        let (report, reports) = mpsc::channel();
        thread::Builder::new().name("work".into()).spawn(move || report.send(work()))?;

        let client = sender.client();
        let mut monitor = Monitor::new(tally, client, io::stderr().is_terminal() && !is_interactive);
        let ending = loop {
            if monitor.wait(&reports) || monitor.is_interrupted_twice(&signals) {
                break Ending::Finished;
            }
            let trouble = monitor.update();
            if !monitor.has_logged_in && trouble.is_some_and(|trouble| refuses_login(trouble.cause())) {
                break Ending::LoginRefused;
            } else if monitor.stall.beyond_transfer_time(monitor.bytes_in_transit(trouble)) >= self.timeout {
                break Ending::TimedOut;
            } else if monitor.stall.length() >= self.timeout / 2 {
                // Records may only be lingering. Sending them now keeps a long linger from causing the timeout.
                client.flush(Duration::ZERO);
            }
            sender.poll();
            monitor.explain(trouble);
            monitor.show_progress();
        };
        let timed_out = ending == Ending::TimedOut;
        show_progress("");
        let cut_short = tally.is_stopping();
        tally.stop();
        let before_closing = client.trouble().map(|trouble| trouble.to_string());
        let trouble =
            sender.close().or(before_closing).or_else(|| timed_out.then(|| "the broker has not answered".into()));

        let mut summary = tally.summary();
        if ending != Ending::Finished && monitor.work_result.is_none() {
            summary += ", and any further input not read";
        }
        if let Some(trouble) = trouble.filter(|_| !tally.is_clean()) {
            summary += &format!("; last cause: {trouble}");
        }
        match (monitor.signal.map(|(signal, _)| signal).or(signals.take()), monitor.work_result) {
            (Some(signal), _) => Err(exit::interrupted(signal, format_args!("interrupted: {summary}"))),
            _ if timed_out => Err(anyhow!("timed out, with nothing acknowledged for {:?}: {summary}", self.timeout)),
            _ if ending == Ending::LoginRefused => Err(anyhow!("could not log in: {summary}")),
            (_, Some(Err(error))) => Err(anyhow!("{error:#}\nbatchling: stopped: {summary}")),
            _ if cut_short => Err(anyhow!("stopped: {summary}")),
            _ if tally.is_clean() => Ok(()),
            _ => Err(anyhow!(summary)),
        }
    }
}

/// Why the watch ended.
#[derive(PartialEq)]
enum Ending {
    /// The work is over, or the user has given up.
    Finished,
    TimedOut,
    /// The very first login was refused, which is far more likely a mistake than a passing fault.
    LoginRefused,
}

fn refuses_login(cause: Cause) -> bool {
    match cause {
        Cause::Sasl(_) | Cause::Tls(_) => cause.is_refusal(),
        _ => matches!(cause, Cause::Amqp(Reason::LoginRefused | Reason::VirtualHostRefused)),
    }
}

/// A topic is unknown for a moment while the broker creates it, so that refusal is printed only if it lasts.
fn is_explained_at_once(cause: Cause) -> bool {
    cause == Cause::Throttled || cause.is_refusal() && cause != Cause::Broker(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION)
}

/// Follows the work and its records, and tells the user how they are doing.
struct Monitor<'a> {
    tally: &'a Tally,
    client: Client<'a>,
    started: Instant,
    stall: Stall,
    /// Whether a broker has ever accepted a login.
    has_logged_in: bool,
    delivered: u64,
    /// How the work ended, once it has.
    work_result: Option<Result<()>>,
    /// The first signal, and when it came.
    signal: Option<(u8, Instant)>,
    shows_progress: bool,
    /// The causes that have been printed since a record was last delivered, or none was waiting.
    explained: Vec<Cause>,
}

impl<'a> Monitor<'a> {
    fn new(tally: &'a Tally, client: Client<'a>, shows_progress: bool) -> Self {
        Self {
            tally,
            client,
            started: Instant::now(),
            stall: Stall::new(),
            has_logged_in: false,
            delivered: 0,
            work_result: None,
            signal: None,
            shows_progress,
            explained: Vec::new(),
        }
    }

    /// Waits for up to [`POLL_INTERVAL`]. Gives whether the work is over and every record has its outcome.
    fn wait(&mut self, reports: &Receiver<Result<()>>) -> bool {
        if self.work_result.is_some() || self.tally.is_stopped_in_a_read() {
            self.client.flush(POLL_INTERVAL);
            return self.tally.waiting() == 0;
        }
        self.work_result = match reports.recv_timeout(POLL_INTERVAL) {
            Ok(result) => Some(result),
            Err(RecvTimeoutError::Disconnected) => Some(Err(anyhow!("the work ended unexpectedly"))),
            Err(RecvTimeoutError::Timeout) => None,
        };
        false
    }

    fn is_interrupted_twice(&mut self, signals: &Signals) -> bool {
        let Some(signal) = signals.take() else { return false };
        if let Some((_, first)) = self.signal {
            return first.elapsed() > SAME_SIGNAL_WITHIN;
        }
        self.signal = Some((signal, Instant::now()));
        if let waiting @ 1.. = self.tally.waiting() {
            say(format_args!("flushing {}; interrupt again to give up", counted(waiting, "record")));
        }
        false
    }

    /// Reads the latest counts. Gives the client's trouble, if any records are waiting.
    fn update(&mut self) -> Option<Trouble> {
        let (delivered, waiting) = (self.tally.delivered(), self.tally.waiting());
        self.stall.update(delivered > self.delivered || waiting == 0);
        self.delivered = delivered;
        self.has_logged_in |= delivered > 0 || self.client.is_connected();
        self.client.trouble().filter(|_| waiting > 0)
    }

    /// How many bytes may be on their way to a broker that is working.
    fn bytes_in_transit(&self, trouble: Option<Trouble>) -> usize {
        if !self.client.is_connected() {
            return 0;
        }
        let waiting = self.client.pool_usage().used;
        match trouble.map(|trouble| trouble.cause()) {
            // A broker that is silent will be reported as a trouble, once the client's own timeout is over.
            None | Some(Cause::Throttled) => waiting,
            Some(cause) if cause.is_refusal() => 0,
            // The fault may be over. It stays reported until a record is acknowledged, and that record may be large.
            Some(_) => waiting.min(self.tally.largest_record()),
        }
    }

    /// Prints each refusal once. For any other long wait, it prints only the first cause.
    fn explain(&mut self, trouble: Option<Trouble>) {
        let Some(trouble) = trouble else {
            // Throttling comes and goes with every request, so it is printed only once.
            if self.stall.length().is_zero() {
                self.explained.retain(|&cause| cause == Cause::Throttled);
            }
            return;
        };
        let cause = trouble.cause();
        let is_explained = self.explained.iter().any(|&printed| printed != Cause::Throttled) && !cause.is_refusal();
        let is_due = is_explained_at_once(cause) || self.stall.length() >= EXPLAIN_AFTER && !is_explained;
        if is_due && !self.explained.contains(&cause) {
            say(format_args!("still trying: {trouble}"));
            self.explained.push(cause);
        }
    }

    fn show_progress(&self) {
        let elapsed = self.started.elapsed();
        if self.shows_progress && elapsed >= SHOW_PROGRESS_AFTER {
            let rate = self.delivered as f64 / elapsed.as_secs_f64();
            show_progress(&format!(
                "{} delivered, {} waiting, {rate:.0} a second",
                self.delivered,
                self.tally.waiting()
            ));
        }
    }
}
