//! The counts that a command's threads share.

use std::fmt::Display;
use std::io::{self, IsTerminal};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::sync::{Arc, Mutex};

use crate::console::{counted, say};
use crate::lock::lock;

/// More refused lines than these would scroll the first ones off a screen. A file or a pipe gets them all.
const REFUSALS_ON_A_SCREEN: u64 = 20;

/// What has become of a command's records so far, and whether it should go on.
#[derive(Default)]
pub struct Tally {
    accepted: AtomicU64,
    delivered: AtomicU64,
    not_written: AtomicU64,
    unknown: AtomicU64,
    refused_lines: AtomicU64,
    reported_lines: AtomicU64,
    largest_record: AtomicUsize,
    causes: Mutex<Vec<String>>,
    /// Set by a signal, or by [`stop`](Self::stop).
    pub stopping: Arc<AtomicBool>,
    awaiting_input: AtomicBool,
}

impl Tally {
    /// Counts records that are about to wait for an outcome.
    pub fn accept(&self, count: u64) {
        self.accepted.fetch_add(count, Release);
    }

    /// Takes back the count of records that were not accepted after all.
    pub fn withdraw(&self, count: u64) {
        self.accepted.fetch_sub(count, Release);
    }

    /// Notes the size of a record that is about to be sent.
    #[inline]
    pub fn note_size(&self, bytes: usize) {
        if bytes > self.largest_record() {
            self.largest_record.fetch_max(bytes, Relaxed);
        }
    }

    #[inline]
    pub fn largest_record(&self) -> usize {
        self.largest_record.load(Relaxed)
    }

    pub fn deliver(&self, count: u64) {
        self.delivered.fetch_add(count, Release);
    }

    /// Counts records that failed, and prints each cause the first time that it comes.
    pub fn fail(&self, count: u64, may_be_written: bool, cause: Option<impl Display>) {
        let mut causes = lock(&self.causes);
        if let Some(cause) = cause.map(|cause| cause.to_string()).filter(|cause| !causes.contains(cause)) {
            say(format_args!("delivery failed: {cause}"));
            causes.push(cause);
        }
        if may_be_written { &self.unknown } else { &self.not_written }.fetch_add(count, Release);
    }

    /// Reports a line that makes no record.
    pub fn refuse_line(&self, position: impl Display, reason: impl Display) {
        self.refused_lines.fetch_add(1, Relaxed);
        self.report_line(position, reason);
    }

    /// Says what is wrong with a line, without counting it.
    pub fn report_line(&self, position: impl Display, reason: impl Display) {
        let earlier = self.reported_lines.fetch_add(1, Relaxed);
        if earlier < REFUSALS_ON_A_SCREEN || !io::stderr().is_terminal() {
            say(format_args!("{position}: {reason}"));
        } else if earlier == REFUSALS_ON_A_SCREEN {
            say("more lines are refused; send standard error to a file to list them all");
        }
    }

    /// Asks the work to take no more input.
    pub fn stop(&self) {
        self.stopping.store(true, SeqCst);
    }

    pub fn is_stopping(&self) -> bool {
        self.stopping.load(SeqCst)
    }

    /// Runs a read that may block for ever. Gives `None` once the work should stop, since the command may be
    /// exiting by then.
    pub fn await_input<T>(&self, read: impl FnOnce() -> T) -> Option<T> {
        self.awaiting_input.store(true, SeqCst);
        let input = (!self.is_stopping()).then(read);
        self.awaiting_input.store(false, SeqCst);
        input.filter(|_| !self.is_stopping())
    }

    /// Whether the work has been stopped in a read, and so will send nothing more.
    pub fn is_stopped_in_a_read(&self) -> bool {
        self.is_stopping() && self.awaiting_input.load(SeqCst)
    }

    pub fn delivered(&self) -> u64 {
        self.delivered.load(Acquire)
    }

    pub fn failed(&self) -> u64 {
        self.not_written.load(Acquire) + self.unknown.load(Acquire)
    }

    /// Records that have no outcome yet.
    pub fn waiting(&self) -> u64 {
        let settled = self.delivered() + self.failed();
        self.accepted.load(Acquire).saturating_sub(settled)
    }

    pub fn refused_lines(&self) -> u64 {
        self.refused_lines.load(Relaxed)
    }

    /// Whether every line made a record, and every record was acknowledged.
    pub fn is_clean(&self) -> bool {
        self.failed() + self.waiting() + self.refused_lines() == 0
    }

    pub fn summary(&self) -> String {
        let mut summary = format!("{} delivered, {} undelivered", counted(self.delivered(), "record"), self.failed());
        if let unknown @ 1.. = self.unknown.load(Acquire) {
            summary += &format!(" (the broker may have {unknown} of those)");
        }
        if let refused @ 1.. = self.refused_lines() {
            summary += &format!(", {} refused", counted(refused, "line"));
        }
        summary
    }
}
