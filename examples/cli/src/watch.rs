//! Seeing a command's records through: progress, Ctrl-C, `--timeout` and the last word.
//!
//! The work runs on a thread of its own, where it may block on its input or on a full pool for as long as it likes.

use std::io::{self, IsTerminal};
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};

use crate::console::{counted, say, show_progress};
use crate::exit;
use crate::signals::Signals;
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
    fn trouble(&self) -> Option<String>;

    /// Is called several times a second.
    fn tick(&self) {}
}

#[derive(clap::Args)]
pub struct Watch {
    /// Give up when records have waited this long with none acknowledged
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
        let timed_out = loop {
            if vigil.wait(&reports) || vigil.is_told_twice(&signals) {
                break false;
            }
            let stall = vigil.stall();
            if stall >= self.timeout {
                break true;
            } else if stall >= self.timeout / 2 {
                // A long linger must not pass for a broker that does not answer.
                outlet.flush(Duration::ZERO);
            }
            outlet.tick();
            vigil.show(stall);
        };
        show_progress("");
        let cut_short = tally.is_stopping();
        tally.stop();
        let trouble = outlet.close().or_else(|| timed_out.then(|| "the broker has not answered".into()));

        let mut summary = tally.summary();
        if timed_out && vigil.worked.is_none() {
            summary += ", and any further input not read";
        }
        if let Some(trouble) = trouble.filter(|_| !tally.is_clean()) {
            summary += &format!("; last cause: {trouble}");
        }
        match (vigil.signal.map(|(signal, _)| signal).or(signals.take()), vigil.worked) {
            (Some(signal), _) => Err(exit::interrupted(signal, format_args!("interrupted: {summary}"))),
            _ if timed_out => Err(anyhow!("timed out, with nothing acknowledged for {:?}: {summary}", self.timeout)),
            (_, Some(Err(error))) => Err(anyhow!("{error:#}\nbatchling: stopped: {summary}")),
            _ if cut_short => Err(anyhow!("stopped: {summary}")),
            _ if tally.is_clean() => Ok(()),
            _ => Err(anyhow!(summary)),
        }
    }
}

struct Vigil<'a, O> {
    tally: &'a Tally,
    outlet: &'a O,
    started: Instant,
    /// When a record was last acknowledged, or none waited.
    moved: Instant,
    delivered: u64,
    /// How the work ended, once it has.
    worked: Option<Result<()>>,
    /// The first signal, and when it came.
    signal: Option<(u8, Instant)>,
    shows_progress: bool,
    has_explained: bool,
}

impl<'a, O: Outlet> Vigil<'a, O> {
    fn new(tally: &'a Tally, outlet: &'a O, shows_progress: bool) -> Self {
        let (started, moved) = (Instant::now(), Instant::now());
        Self {
            tally,
            outlet,
            started,
            moved,
            delivered: 0,
            worked: None,
            signal: None,
            shows_progress,
            has_explained: false,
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

    /// How long records have waited with none acknowledged.
    fn stall(&mut self) -> Duration {
        let delivered = self.tally.delivered();
        if delivered > self.delivered || self.tally.waiting() == 0 {
            (self.delivered, self.moved) = (delivered, Instant::now());
        }
        self.moved.elapsed()
    }

    /// Explains each long wait once, and keeps the line of progress up to date.
    fn show(&mut self, stall: Duration) {
        if stall < SLOW {
            self.has_explained = false;
        } else if let Some(trouble) = self.outlet.trouble().filter(|_| !self.has_explained) {
            say(format_args!("still trying: {trouble}"));
            self.has_explained = true;
        }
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
