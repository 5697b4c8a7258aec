//! A handler for each record, with bounded retries and dead letters.
//!
//! A record that fails is put back: its partition pauses at it, and it is fetched again. So waiting takes no memory,
//! and other partitions keep flowing.

mod dead_letter;
mod handler_error;
mod memory;
mod retries;

use core::fmt;
use core::future::poll_fn;
use core::task::{Context, Poll, ready};
use core::time::Duration;

pub use handler_error::HandlerError;
pub use memory::ListenerMemory;
pub use retries::Retries;

use super::handle::Availability;
use super::partition_state::{FetchPosition, TopicPartition};
use super::{Consumer, Received};
use crate::common::backoff::Random;
use crate::common::ledger::{Access, Wait};
use crate::common::logging::emit;
use crate::common::storage::Table;
use crate::common::time::Span;
use crate::{Cause, Error, Instant, Receipt, Topic};

/// How long a dead letter may go unacknowledged before that is reported, and between such reports.
const OVERDUE: Span = Span::seconds(10);

/// Calls a handler for each record of a subscription, at least once.
///
/// A record that fails is retried with back-off, counted for its own partition and offset, while other partitions keep
/// flowing. Then it goes to a dead-letter topic. Nothing at or after it is committed until the broker has acknowledged
/// the dead letter.
pub struct Listener {
    consumer: Consumer,
    retries: Retries,
    /// At most one for each partition.
    failed_records: Table<FailedRecord>,
    /// One for each topic of the subscription, or none if records are skipped.
    dead_letter_topics: Table<Topic>,
    random: Random,
}

/// A record that has failed.
struct FailedRecord {
    tp: TopicPartition,
    offset: i64,
    attempts: u32,
    /// The pauses so far. The count starts again when the attempts are used up.
    pauses: u16,
    error: HandlerError,
    recovery: Recovery,
    /// When its dead letter is overdue.
    report_at: Instant,
}

enum Recovery {
    Retrying,
    NeedsDeadLetter,
    Sent(Receipt),
    /// The dead letter is delivered, but a rebalance has taken the partition. The record is skipped if it comes again.
    DeadLettered,
}

impl Listener {
    fn assemble(
        consumer: Consumer,
        retries: Retries,
        failed_records: Table<FailedRecord>,
        mut dead_letter_topics: Table<Topic>,
    ) -> Result<Self, Error> {
        if retries.attempts == 0 {
            return Err(Error::Config("a listener needs at least one attempt"));
        }
        // Making the handles now reports a bad name or a full table before any record fails.
        for source in consumer.settings.topics() {
            if let Some(topic) = retries.destination(&consumer.producer, source)? {
                dead_letter_topics.push(topic);
            }
        }
        let random = Random::new(consumer.producer.shared.platform.entropy());
        Ok(Self { consumer, retries, failed_records, dead_letter_topics, random })
    }

    /// Calls `handler` for one record after another, until the consumer's records end.
    ///
    /// It fails when there is something that the application should know, such as [`Error::DeadLetter`]. Nothing is
    /// lost by that, and no count is forgotten: report the error and run it again. If the future is dropped, a record
    /// that the handler was working on is handed over again.
    pub async fn run(
        &mut self,
        mut handler: impl AsyncFnMut(Received<'_>) -> Result<(), HandlerError>,
    ) -> Result<(), Error> {
        while self.find_record().await? {
            match handler(self.consumer.record()).await {
                Ok(()) => self.finish(),
                Err(error) => self.take_failure(error)?,
            }
        }
        Ok(())
    }

    /// As [`Consumer::close`]. Only records that have been handled, or have their dead letter, are committed.
    pub fn close(&mut self, limit: Duration) -> impl Future<Output = Result<(), Error>> {
        self.consumer.close(limit)
    }

    /// The consumer underneath: to stop it, to commit, to seek, or to skip what cannot be read.
    pub fn consumer(&mut self) -> &mut Consumer {
        &mut self.consumer
    }

    /// Waits until the consumer is at a record for the handler, or has no more.
    async fn find_record(&mut self) -> Result<bool, Error> {
        if self.failed_records.is_empty() && self.consumer.peek()? == Availability::Record {
            return Ok(true);
        }
        let shared = self.consumer.producer.shared.clone();
        loop {
            let mut wait = Wait::new(&*shared, if self.failed_records.is_empty() { Span::FOREVER } else { OVERDUE });
            let found = poll_fn(|cx| {
                loop {
                    self.poll_dead_letters(cx)?;
                    match self.consumer.peek()? {
                        Availability::Record if self.dispatch()? => return Poll::Ready(Ok(true)),
                        Availability::Record | Availability::Rebalance => {}
                        Availability::NoMore => return Poll::Ready(Ok(false)),
                        Availability::NothingYet => ready!(wait.poll_progress(cx))?,
                    }
                }
            });
            match found.await {
                Err(Error::TimedOut(_)) => {}
                found => return found,
            }
        }
    }

    /// The current record's index in `failed_records`. Any other record of its partition is stale, and is removed.
    fn current_failure(&mut self) -> Option<usize> {
        let origin = self.consumer.record().origin;
        self.failed_records.retain(|failed| failed.tp != origin.tp || failed.offset == origin.offset);
        self.failed_records.iter().position(|failed| failed.tp == origin.tp)
    }

    /// Gives whether the current record is for the handler, and otherwise deals with it.
    fn dispatch(&mut self) -> Result<bool, Error> {
        let Some(index) = self.current_failure() else { return Ok(true) };
        match self.failed_records[index].recovery {
            Recovery::Retrying => return Ok(true),
            Recovery::NeedsDeadLetter => self.send_dead_letter(index)?,
            Recovery::Sent(_) => self.consumer.put_back(Instant::NEVER),
            Recovery::DeadLettered => self.finish(),
        }
        Ok(false)
    }

    #[inline]
    fn finish(&mut self) {
        if !self.failed_records.is_empty() {
            self.current_failure().map(|index| self.failed_records.swap_remove(index));
        }
        self.consumer.finished = true;
    }

    fn take_failure(&mut self, error: HandlerError) -> Result<(), Error> {
        let (origin, now) = (self.consumer.record().origin, self.consumer.producer.shared.now());
        let earlier = self.current_failure().and_then(|index| self.failed_records.swap_remove(index));
        let (attempts, mut pauses) = earlier.map_or((1, 0), |earlier| (earlier.attempts + 1, earlier.pauses));
        let is_over = error.is_final || attempts >= self.retries.attempts;
        let (tp, offset) = (origin.tp, origin.offset);
        let (topic, message) = (self.consumer.record().topic(), error.message.as_str());
        emit!(warn, "attempt {} at {}/{} offset {} failed: {}", attempts, topic, tp.partition, offset, message);
        let (recovery, report_at) = if is_over {
            pauses = 0;
            (Recovery::NeedsDeadLetter, now + OVERDUE)
        } else {
            self.consumer.put_back(now + self.retries.backoff.after(&mut pauses, &mut self.random));
            (Recovery::Retrying, Instant::NEVER)
        };
        let index = self.failed_records.push(FailedRecord { tp, offset, attempts, pauses, error, recovery, report_at });
        index.filter(|_| is_over).map_or(Ok(()), |index| self.send_dead_letter(index))
    }

    /// Sends the current record to its dead-letter topic, or puts it back to try that later.
    fn send_dead_letter(&mut self, index: usize) -> Result<(), Error> {
        let (record, producer) = (self.consumer.record(), &self.consumer.producer);
        let Some(topic) = self.dead_letter_topics.get(usize::from(record.origin.tp.topic)) else {
            emit!(error, "skipping {}/{} offset {}", record.topic(), record.partition(), record.offset());
            self.finish();
            return Ok(());
        };
        let failed = &mut self.failed_records[index];
        let sent = dead_letter::send(topic, record, &failed.error, self.consumer.settings.group_id());
        let pause = producer.shared.config.retry_backoff.after(&mut failed.pauses, &mut self.random);
        let (resume_at, result) = match sent {
            Ok(Some(receipt)) => {
                failed.recovery = Recovery::Sent(receipt);
                (Instant::NEVER, Ok(()))
            }
            Ok(None) => (producer.shared.now() + pause, Ok(())),
            Err(cause) => (producer.shared.now() + pause, Err(failed.report(cause, producer.shared.now()))),
        };
        self.consumer.put_back(resume_at);
        result
    }

    /// Moves on the partitions whose dead letters have an outcome.
    fn poll_dead_letters(&mut self, cx: &mut Context<'_>) -> Result<(), Error> {
        for index in (0..self.failed_records.len()).rev() {
            let failed = &mut self.failed_records[index];
            let (outcome, refusal) = match &mut failed.recovery {
                Recovery::Retrying | Recovery::DeadLettered => continue,
                Recovery::NeedsDeadLetter => (Poll::Pending, None),
                Recovery::Sent(receipt) => dead_letter::poll(receipt, cx),
            };
            let now = self.consumer.producer.shared.now();
            match outcome {
                Poll::Pending if refusal.is_none() && failed.report_at > now => {}
                Poll::Pending if !is_at_record(&self.consumer, failed) => failed.report_at = now + OVERDUE,
                Poll::Pending => {
                    let trouble = self.consumer.producer.shared.ledger(|ledger| ledger.obstacle());
                    return Err(
                        failed.report(refusal.or(trouble).map_or(Cause::NoReply, |trouble| trouble.cause()), now)
                    );
                }
                Poll::Ready(Ok(_)) => {
                    failed.recovery = Recovery::DeadLettered;
                    if resume_partition(&mut self.consumer, failed, failed.offset + 1, now) {
                        self.failed_records.swap_remove(index);
                    }
                }
                Poll::Ready(Err(error)) => {
                    failed.recovery = Recovery::NeedsDeadLetter;
                    let pause =
                        self.consumer.producer.shared.config.retry_backoff.after(&mut failed.pauses, &mut self.random);
                    resume_partition(&mut self.consumer, failed, failed.offset, now + pause);
                    return Err(failed.report(dead_letter::cause_of(error), now));
                }
            }
        }
        Ok(())
    }
}

impl FailedRecord {
    fn report(&mut self, cause: Cause, now: Instant) -> Error {
        self.report_at = now + OVERDUE;
        Error::DeadLetter { partition: self.tp.partition.into(), offset: self.offset as u64, cause }
    }
}

/// Whether the consumer has the record's partition, and is at the record.
fn is_at_record(consumer: &Consumer, failed: &FailedRecord) -> bool {
    consumer.shared.with_partition(failed.tp, |partition| partition.finished == failed.offset) == Some(true)
}

/// Has the record's partition go on from `offset` at `resume_at`, and gives whether it was still at the record.
fn resume_partition(consumer: &mut Consumer, failed: &FailedRecord, offset: i64, resume_at: Instant) -> bool {
    let commits = consumer.settings.auto_commits();
    consumer.update(|state| {
        let Some(partition) = state.partition(failed.tp).filter(|partition| partition.finished == failed.offset) else {
            return false;
        };
        partition.seek(FetchPosition::At(offset));
        partition.resume_at = resume_at;
        // Committing at once makes it unlikely that a crash repeats the dead letter.
        if commits {
            partition.to_commit = offset;
        }
        true
    })
}

impl fmt::Debug for Listener {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Listener").field("consumer", &self.consumer).field("retries", &self.retries).finish()
    }
}
