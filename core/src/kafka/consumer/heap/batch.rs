//! Handing over many records at once.

use alloc::boxed::Box;
use alloc::vec::Vec;
use core::ops::Deref;
use core::{fmt, slice};

use crate::common::ledger::Access;
use crate::common::storage::Table;
use crate::common::time::Span;
use crate::kafka::consumer::availability::Availability;
use crate::kafka::consumer::batch_buffer::BatchBuffer;
use crate::kafka::consumer::handle::Consumer;
use crate::kafka::consumer::received::Received;
use crate::kafka::consumer::subscription_state::SharedState;
use crate::{Error, Instant};

/// Records from [`Consumer::next_batch`], in order within each partition. It is a slice of them, and is never empty.
pub struct Batch<'a> {
    records: Vec<Received<'a>>,
    shared: &'a SharedState,
    losses: u32,
}

impl Batch<'_> {
    /// Whether the group has gone on without this member since the records were read. Another member then gets them
    /// too, so do not store them where they could replace newer ones.
    pub fn is_lost(&self) -> bool {
        self.shared.lock(|state| state.rebalance.losses != self.losses)
    }
}

impl<'a> Deref for Batch<'a> {
    type Target = [Received<'a>];

    fn deref(&self) -> &Self::Target {
        &self.records
    }
}

impl<'a, 'b> IntoIterator for &'b Batch<'a> {
    type Item = &'b Received<'a>;
    type IntoIter = slice::Iter<'b, Received<'a>>;

    fn into_iter(self) -> Self::IntoIter {
        self.records.iter()
    }
}

impl fmt::Debug for Batch<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.records.fmt(f)
    }
}

pub(super) async fn next(
    consumer: &mut Consumer,
    max_records: usize,
    linger: Span,
) -> Result<Option<Batch<'_>>, Error> {
    if max_records == 0 {
        return Err(Error::Config("a batch needs room for at least one record"));
    }
    // The records of a call that was cancelled are kept for this one.
    if let Some(last) = consumer.batch.as_mut().filter(|last| last.is_handed_over) {
        last.end(&consumer.shared);
    }
    let (shared, mut wait_for_first) = (consumer.producer.shared.clone(), true);
    let mut wait = shared.wait_for_records(Span::FOREVER);
    while !fill(consumer, max_records, linger)? {
        let deadline = consumer.batch.as_ref().filter(|batch| !batch.records.is_empty()).map(|batch| batch.deadline);
        if wait_for_first != deadline.is_none() {
            wait_for_first = deadline.is_none();
            wait = shared.wait_for_records(deadline.map_or(Span::FOREVER, |deadline| consumer.time_left(deadline)));
        }
        match wait.progress().await {
            Err(Error::TimedOut(_)) => break,
            result => result?,
        }
    }
    let Some(batch) = consumer.batch.as_mut().filter(|batch| !batch.records.is_empty()) else { return Ok(None) };
    batch.is_handed_over = true;
    let (topics, bytes) = (&consumer.settings.topics, &batch.bytes);
    let records =
        batch.records.iter().map(|(origin, body)| Received { topics, origin: *origin, body: &bytes[body.clone()] });
    Ok(Some(Batch { records: records.collect(), shared: &consumer.shared, losses: batch.losses }))
}

/// Takes the records that there are. Gives whether the batch is complete.
fn fill(consumer: &mut Consumer, max_records: usize, linger: Span) -> Result<bool, Error> {
    consumer.follow_transactions();
    let mut batch = consumer.batch.take().unwrap_or_else(new_buffer);
    let is_complete = loop {
        let has_records = !batch.records.is_empty();
        if batch.records.len() >= max_records || batch.bytes.len() >= consumer.settings.heap.max_batch_size {
            break Ok(true);
        }
        let setbacks = consumer.setbacks;
        let next = if consumer.advance_unlocked() { Ok(Availability::Record) } else { consumer.peek_or_rebalance() };
        if consumer.setbacks != setbacks {
            batch.clear();
            continue;
        }
        match next {
            Ok(Availability::Record) => take_record(consumer, &mut batch, linger),
            Ok(Availability::NothingYet) => break Ok(false),
            Ok(Availability::NoMore) => break Ok(true),
            Ok(Availability::Rebalance) => {
                if consumer.skip_rebalance_events() != batch.losses {
                    batch.clear();
                } else if has_records {
                    break Ok(true);
                }
            }
            // The records came before the error, so the next call gives it.
            Err(error) if has_records && error != Error::Closed => {
                consumer.shared.lock(|state| state.report(error));
                break Ok(true);
            }
            Err(error) => break Err(error),
        }
    };
    consumer.batch = Some(batch);
    is_complete
}

fn take_record(consumer: &mut Consumer, batch: &mut BatchBuffer, linger: Span) {
    let Received { origin, body, .. } = consumer.record();
    if batch.records.last().is_none_or(|(last, _)| last.tp != origin.tp) {
        let losses = consumer.shared.lock(|state| state.hold_current_record().then_some(state.rebalance.losses));
        let Some(losses) = losses else { return };
        if batch.records.is_empty() {
            batch.losses = losses;
            batch.deadline = consumer.producer.shared.now() + linger;
        }
    }
    let start = batch.bytes.len();
    batch.bytes.append(body);
    batch.records.push((origin, start..batch.bytes.len()));
    consumer.finished = true;
}

fn new_buffer() -> Box<BatchBuffer> {
    let (bytes, records) = (Table::heap(0, usize::MAX), Table::heap(0, usize::MAX));
    Box::new(BatchBuffer { bytes, records, deadline: Instant::NEVER, losses: 0, is_handed_over: false })
}
