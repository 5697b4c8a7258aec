//! What a listener has yet to do for one partition.

use core::ptr;

use super::dead_letter::DeadLetter;
use super::heap::{self, Fifo, RecordCopy};
use crate::Instant;
use crate::common::backoff::{Backoff, Random};
use crate::common::time::Span;
use crate::kafka::consumer::partition_state::{TopicPartition, UNKNOWN};
use crate::kafka::consumer::received::Origin;
use crate::kafka::wire::NO_EPOCH;

/// The most dead letters of one partition that await their acknowledgement.
const MAX_LETTERS: usize = 1024;

pub(super) struct PartitionQueue {
    pub tp: TopicPartition,
    /// Records that were copied for workers. The first stays here until its handler has finished with it.
    records: Fifo<RecordCopy>,
    bytes: usize,
    /// Dead letters that await their acknowledgement, oldest first. Only the first and the last can be unsent.
    pub letters: Fifo<DeadLetter>,
    /// The failures of the record that is next for the handler.
    retry: Option<Retry>,
    /// The offset after the last record that the consumer counts as finished.
    pub end: i64,
    /// The leader epoch of the log that reaches `end`. It shows a truncation while the partition was given up.
    pub end_epoch: i32,
    pub hold: Hold,
    /// The listener has paused the partition.
    pub is_paused: bool,
    /// When a worker took the first record, or `NEVER`.
    pub running_since: Instant,
}

/// Whether the consumer holds the partition for this queue. Neither a commit nor a rebalance passes a hold.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Hold {
    None,
    Held,
    /// It is held, and a rebalance waits for it.
    Revoking,
    /// The partition went while the dead letter of this record was unacknowledged.
    GivenUp {
        offset: i64,
        timestamp: i64,
    },
}

struct Retry {
    offset: i64,
    failures: u32,
    pauses: u16,
    at: Instant,
}

impl PartitionQueue {
    pub fn new(tp: TopicPartition) -> Self {
        Self {
            tp,
            records: Fifo::new(),
            bytes: 0,
            letters: Fifo::new(),
            retry: None,
            end: UNKNOWN,
            end_epoch: NO_EPOCH,
            hold: Hold::None,
            is_paused: false,
            running_since: Instant::NEVER,
        }
    }

    pub fn is_held(&self) -> bool {
        matches!(self.hold, Hold::Held | Hold::Revoking)
    }

    pub fn is_running(&self) -> bool {
        self.running_since != Instant::NEVER
    }

    /// Whether the queue can be forgotten.
    pub fn is_unused(&self) -> bool {
        self.hold == Hold::None && self.retry.is_none() && !self.is_paused && !self.is_running()
    }

    /// The offset of the oldest record that has been neither handled nor dead-lettered.
    pub fn oldest_offset(&self) -> Option<i64> {
        self.letters.front().map(|letter| letter.origin.offset).or(self.records.front().map(offset_of))
    }

    /// Whether a dead letter is on its way, and worth the wait of a rebalance or a close.
    pub fn awaits_letters(&self) -> bool {
        self.is_held() && self.letters.front().is_some_and(|letter| !letter.is_stuck && !letter.needs_record())
    }

    /// Whether the partition's next record has to wait, for its retry or for a dead letter.
    pub fn is_blocked(&self, now: Instant) -> bool {
        let waits_for_letters = match (self.letters.front(), self.letters.back()) {
            _ if !self.is_held() => false,
            (_, Some(last)) if last.copy.is_none() => last.send_at().is_none_or(|time| now < time),
            (Some(first), Some(last)) => {
                first.is_stuck || first.send_at().or(last.send_at()).is_some() || self.letters.len() >= MAX_LETTERS
            }
            _ => false,
        };
        waits_for_letters || self.retry.as_ref().is_some_and(|retry| now < retry.at)
    }

    /// Whether the queue takes the consumer's next record now, if its records may fill `limit` bytes.
    pub fn has_room(&self, limit: usize, now: Instant) -> bool {
        (self.records.is_empty() || self.bytes < limit) && !self.is_blocked(now)
    }

    /// The record that a handler can be given now.
    pub fn ready_record(&self, now: Instant) -> Option<&RecordCopy> {
        self.records.front().filter(|_| self.hold == Hold::Held && !self.is_running() && !self.is_blocked(now))
    }

    /// The first time after `now` at which the queue has something to do.
    pub fn next_deadline(&self, now: Instant) -> Instant {
        let (first, last) = (self.letters.front(), self.letters.back());
        let times = [
            self.retry.as_ref().map(|retry| retry.at),
            first.map(|letter| letter.report_at),
            first.and_then(DeadLetter::send_at),
            last.and_then(DeadLetter::send_at),
        ];
        times.into_iter().flatten().filter(|&time| now < time).min().unwrap_or(Instant::NEVER)
    }

    /// How often the record at `offset` has failed.
    pub fn failures(&self, offset: i64) -> u32 {
        self.retry.as_ref().filter(|retry| retry.offset == offset).map_or(0, |retry| retry.failures)
    }

    /// Counts a failure of the record at `offset`, and blocks the partition until its next attempt.
    pub fn schedule_retry(&mut self, offset: i64, backoff: Backoff, random: &mut Random, now: Instant) {
        let earlier = self.retry.take().filter(|retry| retry.offset == offset);
        let (failures, mut pauses) = earlier.map_or((0, 0), |retry| (retry.failures, retry.pauses));
        let at = if backoff.max == Span(0) { now } else { now + backoff.after(&mut pauses, random) };
        self.retry = Some(Retry { offset, failures: failures.saturating_add(1), pauses, at });
    }

    pub fn push_record(&mut self, record: RecordCopy) {
        self.bytes += size_of_copy(&record);
        heap::push(&mut self.records, record);
    }

    /// Whether `record` is still the first. A rebalance may have emptied the queue while a handler had the record.
    pub fn starts_with(&self, record: &RecordCopy) -> bool {
        self.records.front().is_some_and(|first| ptr::eq(&**first, &**record))
    }

    /// Notes that the handler is done with the partition's next record, which is the first one here if there is any.
    pub fn end_attempts(&mut self) {
        self.retry = None;
        self.bytes -= self.records.pop_front().as_ref().map_or(0, size_of_copy);
    }

    /// Forgets what the consumer's next record shows to be void. A seek or a truncated log may have moved the partition.
    /// Gives whether that has changed the oldest offset.
    pub fn follow(&mut self, Origin { offset, .. }: Origin) -> bool {
        let oldest = self.oldest_offset();
        while let Some(last) = self.records.back().filter(|&last| offset <= offset_of(last)) {
            self.bytes -= size_of_copy(last);
            self.records.pop_back();
        }
        let is_void = |last: &DeadLetter| {
            if last.needs_record() { offset != last.origin.offset } else { offset <= last.origin.offset }
        };
        while self.letters.back().is_some_and(is_void) {
            self.letters.pop_back();
        }
        let next = self.records.front().map_or(offset, offset_of);
        self.retry.take_if(|retry| retry.offset != next);
        self.oldest_offset() != oldest
    }

    /// Notes that the hold is gone. The count of failures and the letters stay, because the partition may come back.
    pub fn give_up(&mut self) {
        self.end = self.records.front().map_or(self.end, |first| self.end.min(offset_of(first)));
        self.records.clear();
        self.bytes = 0;
        self.hold = self.letters.front().map_or(Hold::None, |first| {
            let Origin { offset, timestamp, .. } = first.origin;
            Hold::GivenUp { offset, timestamp }
        });
    }
}

fn offset_of(record: &RecordCopy) -> i64 {
    record.as_received().origin.offset
}

/// The memory that a copy takes, near enough.
fn size_of_copy(record: &RecordCopy) -> usize {
    size_of_val(&**record) + record.as_received().body.len()
}
