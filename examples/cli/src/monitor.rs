//! Following the work and its records, and telling the user how they are doing.

use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use batchling_std::spool::{Failure, Status};
use batchling_std::{Cause, ErrorCode, Trouble};

use crate::client::Client;
use crate::console::{counted, say, show_progress};
use crate::signals::Signals;
use crate::spooling::Spooling;
use crate::stall::Stall;
use crate::tally::Tally;

const POLL_INTERVAL: Duration = Duration::from_millis(100);
/// Work that takes less than this shows no progress.
const SHOW_PROGRESS_AFTER: Duration = Duration::from_millis(500);
/// The cause of a wait is printed after this long.
const EXPLAIN_AFTER: Duration = Duration::from_secs(2);
/// Signals this close together count as one, because `timeout` and `sudo` can pass one signal on twice.
const SAME_SIGNAL_WITHIN: Duration = Duration::from_millis(150);
/// The size that is assumed for a record from an earlier run.
const TYPICAL_RECORD: usize = 100;

/// How the work ended. If it did not fail, this says whether it reached the end of its input.
pub type WorkResult = Result<bool>;

pub struct Monitor<'a> {
    tally: &'a Tally,
    client: Client<'a>,
    spooling: &'a Spooling,
    started: Instant,
    /// How long records have waited with none acknowledged.
    stall: Stall,
    /// How much of that the command has waited too. With a spool it reads on through an outage, while there is room.
    hold_up: Stall,
    /// Whether a broker has ever accepted a login.
    has_logged_in: bool,
    has_reported_damage: bool,
    delivered: u64,
    pub work_result: Option<WorkResult>,
    /// The first signal, and when it came.
    signal: Option<(u8, Instant)>,
    shows_progress: bool,
    /// The causes that have been printed since a record was last delivered, or none was waiting.
    explained: Vec<Cause>,
}

impl<'a> Monitor<'a> {
    pub fn new(tally: &'a Tally, client: Client<'a>, spooling: &'a Spooling, shows_progress: bool) -> Self {
        Self {
            tally,
            client,
            spooling,
            started: Instant::now(),
            stall: Stall::new(),
            hold_up: Stall::new(),
            has_logged_in: false,
            has_reported_damage: false,
            delivered: 0,
            work_result: None,
            signal: None,
            shows_progress,
            explained: Vec::new(),
        }
    }

    /// Waits for up to [`POLL_INTERVAL`]. Gives whether the work is over, and every record has its outcome or, if that
    /// is enough, is stored.
    pub fn wait(&mut self, reports: &Receiver<WorkResult>) -> bool {
        if !self.is_work_over() {
            self.work_result = match reports.recv_timeout(POLL_INTERVAL) {
                Ok(result) => Some(result),
                Err(RecvTimeoutError::Disconnected) => Some(Err(anyhow!("the work ended unexpectedly"))),
                Err(RecvTimeoutError::Timeout) => None,
            };
            return false;
        } else if self.only_stores() {
            return self.client.sync(POLL_INTERVAL);
        }
        let is_flushed = self.client.flush(POLL_INTERVAL);
        // The tally does not know how many records earlier runs have left in a spool.
        if self.has_spool() { is_flushed } else { self.tally.waiting() == 0 }
    }

    pub fn is_interrupted_twice(&mut self, signals: &Signals) -> bool {
        let Some(signal) = signals.take() else { return false };
        if let Some((_, first)) = self.signal {
            return first.elapsed() > SAME_SIGNAL_WITHIN;
        }
        self.signal = Some((signal, Instant::now()));
        if self.has_spool() {
            say("storing the lines that have been read; interrupt again to give up");
        } else if let waiting @ 1.. = self.tally.waiting() {
            say(format_args!("flushing {}; interrupt again to give up", counted(waiting, "record")));
        }
        false
    }

    /// The number of the first signal.
    pub fn signal(&self) -> Option<u8> {
        self.signal.map(|(signal, _)| signal)
    }

    /// Reads the latest counts. Gives the client's trouble, if any records are waiting.
    pub fn update(&mut self) -> Option<Trouble> {
        let (delivered, trouble) = (self.tally.delivered(), self.client.trouble());
        let cannot_store = trouble.is_some_and(|trouble| stops_storing(trouble.cause()));
        let is_waiting = self.waiting() > 0 || cannot_store;
        let is_stalled = is_waiting && delivered == self.delivered;
        let needs_broker = !self.has_spool() || self.is_work_over() && !self.only_stores();
        self.stall.update(!is_stalled);
        self.hold_up.update(!(is_stalled && (needs_broker || cannot_store)));
        self.delivered = delivered;
        self.has_logged_in |= delivered > 0 || self.client.is_connected();
        trouble.filter(|_| is_waiting)
    }

    /// Whether the command cannot go on without a broker, and none has ever accepted its login.
    pub fn awaits_first_login(&self) -> bool {
        !self.has_logged_in && !self.hold_up.length().is_zero()
    }

    pub fn stalled_for(&self) -> Duration {
        self.stall.length()
    }

    /// How long the command has been unable to go on, beyond the time that a slow link needs.
    pub fn held_up_for(&self, trouble: Option<Trouble>) -> Duration {
        self.hold_up.beyond_transfer_time(self.bytes_in_transit(trouble))
    }

    /// Prints damage and each refusal once. For any other long wait, it prints only the first cause.
    pub fn explain(&mut self, trouble: Option<Trouble>) {
        if let Some((file, spool)) = self.spooling.file().zip(self.client.spool_status())
            && spool.damage > 0
            && !std::mem::replace(&mut self.has_reported_damage, true)
        {
            say(format_args!("{}: the spool is damaged; what is left of it will be sent", file.display()));
        }
        let Some(trouble) = trouble else {
            // Throttling comes and goes with every request, so it is printed only once.
            if self.stall.length().is_zero() {
                self.explained.retain(|&cause| cause == Cause::Throttled);
            }
            return;
        };
        let cause = trouble.cause();
        let is_news = cause.is_refusal() || stops_storing(cause);
        let is_explained = self.explained.iter().any(|&printed| printed != Cause::Throttled) && !is_news;
        let is_due = is_explained_at_once(cause) || self.stall.length() >= EXPLAIN_AFTER && !is_explained;
        if is_due && !self.explained.contains(&cause) {
            say(format_args!("still trying: {trouble}"));
            self.explained.push(cause);
        }
    }

    pub fn show_progress(&self) {
        let elapsed = self.started.elapsed();
        if self.shows_progress && elapsed >= SHOW_PROGRESS_AFTER {
            let rate = self.delivered as f64 / elapsed.as_secs_f64();
            show_progress(&format!("{} delivered, {} waiting, {rate:.0} a second", self.delivered, self.waiting()));
        }
    }

    fn has_spool(&self) -> bool {
        self.spooling.file().is_some()
    }

    /// Whether the command may end with records that are only stored.
    fn only_stores(&self) -> bool {
        self.spooling.no_wait || self.has_spool() && self.signal.is_some()
    }

    fn is_work_over(&self) -> bool {
        self.work_result.is_some() || self.tally.is_stopped_in_a_read()
    }

    /// Records that have no outcome yet. A spool counts them once they are stored, with those of earlier runs.
    fn waiting(&self) -> u64 {
        self.client.spool_status().map_or_else(|| self.tally.waiting(), |spool| spool.records)
    }

    /// How many bytes may be on their way to a broker that is working.
    fn bytes_in_transit(&self, trouble: Option<Trouble>) -> usize {
        if !self.client.is_connected() {
            return 0;
        }
        let (pool, largest_record) = (self.client.pool_usage(), self.tally.largest_record());
        // The pool's usage leaves out the records that a spool has stored.
        let waiting = self.client.spool_status().map_or(pool.used, |spool| {
            (spool.records as usize).saturating_mul(largest_record.max(TYPICAL_RECORD)).min(pool.capacity)
        });
        match trouble.map(|trouble| trouble.cause()) {
            // A broker that is silent will be reported as a trouble, once the client's own timeout is over.
            None | Some(Cause::Throttled) => waiting,
            Some(cause) if cause.is_refusal() => 0,
            // The fault may be over. It stays reported until a record is acknowledged, and that record may be large.
            Some(_) => waiting.min(largest_record),
        }
    }
}

pub fn describe_damage(spool: &Status) -> String {
    match spool.lost {
        0 => "the spool was damaged, and records may be lost".into(),
        lost => format!("the spool was damaged, and {} lost", counted(lost, "record")),
    }
}

/// Whether the spool cannot take records. A pool that is too small only keeps it from reading some back.
fn stops_storing(cause: Cause) -> bool {
    matches!(cause, Cause::Spool(failure) if failure != Failure::PoolTooSmall)
}

/// A topic is unknown for a moment while the broker creates it, so that refusal is printed only if it lasts.
fn is_explained_at_once(cause: Cause) -> bool {
    cause == Cause::Throttled || cause.is_refusal() && cause != Cause::Broker(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION)
}
