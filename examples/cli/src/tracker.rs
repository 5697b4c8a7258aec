//! Naming the lines that the broker refuses for their content.
//!
//! A receipt for every line would slow the command down. Kafka refuses a single record only for its size or for
//! lacking a key. So a line needs no receipt once a line like it, and at least as long, has been delivered.

use std::collections::VecDeque;
use std::pin::Pin;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use batchling_std::{Error, Receipt, Record, Topic};

use crate::input::LinePosition;
use crate::kafka;
use crate::lock::lock;
use crate::tally::Tally;

/// From this size on a line always gets a receipt: it costs little there, and compression makes size a poor guide.
const LARGE_LINE: usize = 512;
/// Bounds the memory that receipts take while the broker is away.
const MAX_RECEIPTS: usize = 1 << 16;
const WAIT_FOR_OUTCOMES: Duration = Duration::from_millis(10);

pub struct Tracker {
    tally: Arc<Tally>,
    /// A spool must take lines while the broker is away. So lines past the last receipt go without one, and do not wait.
    has_spool: bool,
    /// Lines that have their own timestamps, headers and partitions can be refused for those, so each needs a receipt.
    tracks_all: bool,
    /// The size from which a line needs a receipt: first for lines without a key, then for those with one.
    receipt_from: [AtomicUsize; 2],
    lines: Mutex<VecDeque<Line>>,
}

struct Line {
    position: LinePosition,
    has_key: bool,
    size: usize,
    receipt: Receipt,
}

impl Tracker {
    pub fn new(tally: Arc<Tally>, has_spool: bool, tracks_all: bool) -> Self {
        Self { tally, has_spool, tracks_all, receipt_from: Default::default(), lines: Mutex::default() }
    }

    #[inline]
    pub fn send(&self, topic: &Topic, record: Record<'_>, position: &LinePosition) -> Result<(), Error> {
        let has_key = record.get_key().is_some();
        let size = record.get_key().map_or(0, <[u8]>::len) + record.get_value().map_or(0, <[u8]>::len);
        if size < self.receipt_from[usize::from(has_key)].load(Relaxed)
            || self.has_spool && lock(&self.lines).len() >= MAX_RECEIPTS
        {
            return topic.send(record);
        }
        let line = Line { position: position.clone(), has_key, size, receipt: topic.send_tracked(record)? };
        lock(&self.lines).push_back(line);
        while self.check_receipts() >= MAX_RECEIPTS && !self.has_spool {
            // The outcome callback has counted any failure that the flush returns.
            _ = topic.producer().flush(WAIT_FOR_OUTCOMES);
        }
        Ok(())
    }

    /// Names the lines that were refused, and forgets all that have an outcome. Gives how many are left.
    pub fn check_receipts(&self) -> usize {
        let mut lines = lock(&self.lines);
        while let Some(line) = lines.front_mut() {
            match Pin::new(&mut line.receipt).poll(&mut Context::from_waker(Waker::noop())) {
                Poll::Pending | Poll::Ready(Err(Error::Kept(_))) => break,
                Poll::Ready(Ok(_)) if self.tracks_all => {}
                Poll::Ready(Ok(_)) => {
                    self.receipt_from[usize::from(line.has_key)].fetch_max(LARGE_LINE.min(line.size + 1), Relaxed);
                }
                Poll::Ready(Err(error)) => self.report(&line.position, error),
            }
            lines.pop_front();
        }
        // A broker may have rules of its own, so after any failure every line gets a receipt.
        if self.tally.failed() > 0 {
            self.receipt_from.iter().for_each(|size| size.store(0, Relaxed));
        }
        lines.len()
    }

    fn report(&self, position: &LinePosition, error: Error) {
        match error {
            Error::NotWritten(cause) if kafka::is_too_large(cause) => {
                self.tally.report_line(position, "too large for the topic");
            }
            Error::NotWritten(cause) | Error::Unknown(cause) if kafka::is_about_content(cause) => {
                self.tally.report_line(position, error);
            }
            _ => {}
        }
    }
}
