//! Seeing a command's records through: progress, Ctrl-C, `--timeout` and the last word.
//!
//! The work runs on a thread of its own, where it may block on its input or on a full pool for as long as it likes.

use std::io::{self, IsTerminal};
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use batchling_std::amqp::Reason;
use batchling_std::{Cause, ErrorCode, LinkState, PoolUsage, Trouble};

use crate::console::{counted, say, show_progress};
use crate::exit;
use crate::signals::Signals;
use crate::stall::Stall;
use crate::tally::Tally;

const TICK: Duration = Duration::from_millis(100);
/// Shorter work shows no progress.
const QUIET_START: Duration = Duration::from_millis(500);
/// A wait is explained after this long.
const SLOW: Duration = Duration::from_secs(2);
/// `timeout` and `sudo` can pass one signal on twice.
const ECHO: Duration = Duration::from_millis(150);

/// Where a command's records go. It tells the [`Tally`] of each outcome.
pub trait Outlet {
    /// Sends what lingers, and waits up to `limit` for the outcomes.
    fn flush(&self, limit: Duration);

    /// Gives up on whatever still waits, which the tally then counts as failed. Tells what kept it waiting.
    fn close(&self) -> Option<String>;

    /// What keeps records from being delivered.
    fn trouble(&self) -> Option<Trouble>;

    fn link_state(&self) -> LinkState;

    fn pool_usage(&self) -> PoolUsage;

    /// Is called several times a second.
    fn tick(&self) {}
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
    /// Runs `work`, waits for the outcome of what it sent, and closes `outlet`. Succeeds only if the work ran to its
    /// end and everything was delivered. `typed` input gets no line of progress written over it.
    pub fn run(
        &self,
        tally: &Arc<Tally>,
        outlet: &impl Outlet,
        typed: bool,
        work: impl FnOnce() -> Result<()> + Send + 'static,
    ) -> Result<()> {
        let signals = Signals::listen()?;
        signals.raise(&tally.stopping)?;
        let (report, reports) = mpsc::channel();
        thread::Builder::new().name("work".into()).spawn(move || report.send(work()))?;

        let mut vigil = Vigil::new(tally, outlet, io::stderr().is_terminal() && !typed);
        let ending = loop {
            if vigil.wait(&reports) || vigil.is_told_twice(&signals) {
                break Ending::Finished;
            }
            let trouble = vigil.look();
            if !vigil.was_let_in && trouble.is_some_and(|trouble| refuses_login(trouble.cause())) {
                break Ending::LoginRefused;
            } else if vigil.stall.beyond_sending(vigil.bytes_in_transit(trouble)) >= self.timeout {
                break Ending::TimedOut;
            } else if vigil.stall.length() >= self.timeout / 2 {
                // A long linger must not pass for a broker that does not answer.
                outlet.flush(Duration::ZERO);
            }
            outlet.tick();
            vigil.explain(trouble);
            vigil.show_progress();
        };
        let timed_out = ending == Ending::TimedOut;
        show_progress("");
        let cut_short = tally.is_stopping();
        tally.stop();
        let before_closing = outlet.trouble().map(|trouble| trouble.to_string());
        let trouble =
            outlet.close().or(before_closing).or_else(|| timed_out.then(|| "the broker has not answered".into()));

        let mut summary = tally.summary();
        if ending != Ending::Finished && vigil.worked.is_none() {
            summary += ", and any further input not read";
        }
        if let Some(trouble) = trouble.filter(|_| !tally.is_clean()) {
            summary += &format!("; last cause: {trouble}");
        }
        match (vigil.signal.map(|(signal, _)| signal).or(signals.take()), vigil.worked) {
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

/// A topic is unknown for a moment while the broker creates it, so that refusal is told only if it lasts.
fn is_told_at_once(cause: Cause) -> bool {
    cause == Cause::Throttled || cause.is_refusal() && cause != Cause::Broker(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION)
}

struct Vigil<'a, O> {
    tally: &'a Tally,
    outlet: &'a O,
    started: Instant,
    stall: Stall,
    /// Whether a broker has ever accepted a login.
    was_let_in: bool,
    delivered: u64,
    /// How the work ended, once it has.
    worked: Option<Result<()>>,
    /// The first signal, and when it came.
    signal: Option<(u8, Instant)>,
    shows_progress: bool,
    /// The causes that have been told since records last moved freely.
    explained: Vec<Cause>,
}

impl<'a, O: Outlet> Vigil<'a, O> {
    fn new(tally: &'a Tally, outlet: &'a O, shows_progress: bool) -> Self {
        Self {
            tally,
            outlet,
            started: Instant::now(),
            stall: Stall::new(),
            was_let_in: false,
            delivered: 0,
            worked: None,
            signal: None,
            shows_progress,
            explained: Vec::new(),
        }
    }

    /// Waits for up to a tick. Tells whether the work is over and every record has its outcome.
    fn wait(&mut self, reports: &Receiver<Result<()>>) -> bool {
        if self.worked.is_some() || self.tally.is_stopped_in_a_read() {
            self.outlet.flush(TICK);
            return self.tally.waiting() == 0;
        }
        self.worked = match reports.recv_timeout(TICK) {
            Ok(worked) => Some(worked),
            Err(RecvTimeoutError::Disconnected) => Some(Err(anyhow!("the work ended unexpectedly"))),
            Err(RecvTimeoutError::Timeout) => None,
        };
        false
    }

    fn is_told_twice(&mut self, signals: &Signals) -> bool {
        let Some(signal) = signals.take() else { return false };
        if let Some((_, first)) = self.signal {
            return first.elapsed() > ECHO;
        }
        self.signal = Some((signal, Instant::now()));
        if let waiting @ 1.. = self.tally.waiting() {
            say(format_args!("flushing {}; interrupt again to give up", counted(waiting, "record")));
        }
        false
    }

    /// Catches up with the outlet, and gives its trouble if records wait.
    fn look(&mut self) -> Option<Trouble> {
        let (delivered, waiting) = (self.tally.delivered(), self.tally.waiting());
        self.stall.update(delivered > self.delivered || waiting == 0);
        self.delivered = delivered;
        self.was_let_in |= delivered > 0 || self.outlet.link_state() == LinkState::Connected;
        self.outlet.trouble().filter(|_| waiting > 0)
    }

    /// How many bytes may be on their way to a broker that is sound.
    fn bytes_in_transit(&self, trouble: Option<Trouble>) -> usize {
        if self.outlet.link_state() != LinkState::Connected {
            return 0;
        }
        let waiting = self.outlet.pool_usage().used;
        match trouble.map(|trouble| trouble.cause()) {
            // If the broker is silent, the client's own timeout makes that a trouble.
            None | Some(Cause::Throttled) => waiting,
            Some(cause) if cause.is_refusal() => 0,
            // A fault can stay until a record is acknowledged, and the first on a new connection may be a large one.
            Some(_) => waiting.min(self.tally.largest_record()),
        }
    }

    /// Tells each refusal once, and one cause for any other long wait.
    fn explain(&mut self, trouble: Option<Trouble>) {
        let Some(trouble) = trouble else {
            // Throttling comes and goes with every request, so it is told only once.
            if self.stall.length().is_zero() {
                self.explained.retain(|&cause| cause == Cause::Throttled);
            }
            return;
        };
        let cause = trouble.cause();
        let is_explained = self.explained.iter().any(|&told| told != Cause::Throttled) && !cause.is_refusal();
        let is_due = is_told_at_once(cause) || self.stall.length() >= SLOW && !is_explained;
        if is_due && !self.explained.contains(&cause) {
            say(format_args!("still trying: {trouble}"));
            self.explained.push(cause);
        }
    }

    fn show_progress(&self) {
        let elapsed = self.started.elapsed();
        if self.shows_progress && elapsed >= QUIET_START {
            let rate = self.delivered as f64 / elapsed.as_secs_f64();
            show_progress(&format!(
                "{} delivered, {} waiting, {rate:.0} a second",
                self.delivered,
                self.tally.waiting()
            ));
        }
    }
}
