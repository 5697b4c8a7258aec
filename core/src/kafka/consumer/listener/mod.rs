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
use super::subscription_state::{Next, TopicPartition};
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
    failing: Table<Failing>,
    /// One for each topic of the subscription, or none if records are skipped.
    dead_letter_topics: Table<Topic>,
    random: Random,
}

/// A record that has failed.
struct Failing {
    place: TopicPartition,
    offset: i64,
    attempts: u32,
    /// Pauses so far, in this stage.
    pauses: u16,
    error: HandlerError,
    stage: Stage,
    /// When its dead letter is overdue.
    report_at: Instant,
}

enum Stage {
    Retrying,
    /// It needs a dead letter.
    NeedsDeadLetter,
    Sent(Receipt),
    /// It has its dead letter, but its partition was taken away meanwhile. It is passed over if it comes again.
    DeadLettered,
}

impl Listener {
    fn assemble(
        consumer: Consumer,
        retries: Retries,
        failing: Table<Failing>,
        mut dead_letter_topics: Table<Topic>,
    ) -> Result<Self, Error> {
        if retries.attempts == 0 {
            return Err(Error::Config("a listener needs at least one attempt"));
        }
        // Names that can never work, and tables that are too small, show now and not at the first failure.
        for source in consumer.settings.topics() {
            if let Some(topic) = retries.destination(&consumer.producer, source)? {
                dead_letter_topics.push(topic);
            }
        }
        let random = Random::new(consumer.producer.shared.platform.entropy());
        Ok(Self { consumer, retries, failing, dead_letter_topics, random })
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
        if self.failing.is_empty() && self.consumer.peek()? == Availability::Record {
            return Ok(true);
        }
        let shared = self.consumer.producer.shared.clone();
        loop {
            let mut wait = Wait::new(&*shared, if self.failing.is_empty() { Span::FOREVER } else { OVERDUE });
            let found = poll_fn(|cx| {
                loop {
                    self.tend_dead_letters(cx)?;
                    match self.consumer.peek()? {
                        Availability::Record if self.screen()? => return Poll::Ready(Ok(true)),
                        Availability::Record => {}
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

    /// The entry of the record in hand. One for another record of its partition is out of date, and is dropped.
    fn entry(&mut self) -> Option<usize> {
        let origin = self.consumer.record().origin;
        self.failing.retain(|failing| failing.place != origin.place || failing.offset == origin.offset);
        self.failing.iter().position(|failing| failing.place == origin.place)
    }

    /// Gives whether the record in hand is for the handler, and otherwise deals with it.
    fn screen(&mut self) -> Result<bool, Error> {
        let Some(index) = self.entry() else { return Ok(true) };
        match self.failing[index].stage {
            Stage::Retrying => return Ok(true),
            Stage::NeedsDeadLetter => self.send_dead_letter(index)?,
            Stage::Sent(_) => self.consumer.put_back(Instant::NEVER),
            Stage::DeadLettered => self.finish(),
        }
        Ok(false)
    }

    #[inline]
    fn finish(&mut self) {
        if !self.failing.is_empty() {
            self.entry().map(|index| self.failing.swap_remove(index));
        }
        self.consumer.finished = true;
    }

    fn take_failure(&mut self, error: HandlerError) -> Result<(), Error> {
        let (origin, now) = (self.consumer.record().origin, self.consumer.producer.shared.now());
        let earlier = self.entry().and_then(|index| self.failing.swap_remove(index));
        let (attempts, mut pauses) = earlier.map_or((1, 0), |earlier| (earlier.attempts + 1, earlier.pauses));
        let is_over = error.is_final || attempts >= self.retries.attempts;
        let (place, offset) = (origin.place, origin.offset);
        let (topic, message) = (self.consumer.record().topic(), error.message.as_str());
        emit!(warn, "attempt {} at {}/{} offset {} failed: {}", attempts, topic, place.partition, offset, message);
        let (stage, report_at) = if is_over {
            pauses = 0;
            (Stage::NeedsDeadLetter, now + OVERDUE)
        } else {
            self.consumer.put_back(now + self.retries.backoff.after(&mut pauses, &mut self.random));
            (Stage::Retrying, Instant::NEVER)
        };
        let index = self.failing.push(Failing { place, offset, attempts, pauses, error, stage, report_at });
        index.filter(|_| is_over).map_or(Ok(()), |index| self.send_dead_letter(index))
    }

    /// Sends the record in hand to its dead-letter topic, or puts it back to try that later.
    fn send_dead_letter(&mut self, index: usize) -> Result<(), Error> {
        let (record, producer) = (self.consumer.record(), &self.consumer.producer);
        let Some(topic) = self.dead_letter_topics.get(usize::from(record.origin.place.topic)) else {
            emit!(error, "skipping {}/{} offset {}", record.topic(), record.partition(), record.offset());
            self.finish();
            return Ok(());
        };
        let failing = &mut self.failing[index];
        let sent = dead_letter::send(topic, record, &failing.error, self.consumer.settings.group_id());
        let pause = producer.shared.config.retry_backoff.after(&mut failing.pauses, &mut self.random);
        let (resume_at, result) = match sent {
            Ok(Some(receipt)) => {
                failing.stage = Stage::Sent(receipt);
                (Instant::NEVER, Ok(()))
            }
            Ok(None) => (producer.shared.now() + pause, Ok(())),
            Err(cause) => (producer.shared.now() + pause, Err(failing.report(cause, producer.shared.now()))),
        };
        self.consumer.put_back(resume_at);
        result
    }

    /// Moves on the partitions whose dead letters have an outcome.
    fn tend_dead_letters(&mut self, cx: &mut Context<'_>) -> Result<(), Error> {
        for index in (0..self.failing.len()).rev() {
            let failing = &mut self.failing[index];
            let (outcome, refusal) = match &mut failing.stage {
                Stage::Retrying | Stage::DeadLettered => continue,
                Stage::NeedsDeadLetter => (Poll::Pending, None),
                Stage::Sent(receipt) => dead_letter::poll(receipt, cx),
            };
            let now = self.consumer.producer.shared.now();
            match outcome {
                Poll::Pending if refusal.is_none() && failing.report_at > now => {}
                Poll::Pending if !holds(&self.consumer, failing) => failing.report_at = now + OVERDUE,
                Poll::Pending => {
                    let trouble = self.consumer.producer.shared.ledger(|ledger| ledger.obstacle());
                    return Err(
                        failing.report(refusal.or(trouble).map_or(Cause::NoReply, |trouble| trouble.cause()), now)
                    );
                }
                Poll::Ready(Ok(_)) => {
                    failing.stage = Stage::DeadLettered;
                    if release(&mut self.consumer, failing, failing.offset + 1, now) {
                        self.failing.swap_remove(index);
                    }
                }
                Poll::Ready(Err(error)) => {
                    failing.stage = Stage::NeedsDeadLetter;
                    let pause =
                        self.consumer.producer.shared.config.retry_backoff.after(&mut failing.pauses, &mut self.random);
                    release(&mut self.consumer, failing, failing.offset, now + pause);
                    return Err(failing.report(dead_letter::cause_of(error), now));
                }
            }
        }
        Ok(())
    }
}

impl Failing {
    fn report(&mut self, cause: Cause, now: Instant) -> Error {
        self.report_at = now + OVERDUE;
        Error::DeadLetter { partition: self.place.partition.into(), offset: self.offset as u64, cause }
    }
}

/// Whether the consumer has the record's partition, and is at the record.
fn holds(consumer: &Consumer, failing: &Failing) -> bool {
    consumer.shared.with_slot(failing.place, |slot| slot.done == failing.offset) == Some(true)
}

/// Has the record's partition go on from `offset` at `resume_at`, and gives whether it was still at the record.
fn release(consumer: &mut Consumer, failing: &Failing, offset: i64, resume_at: Instant) -> bool {
    let commits = consumer.settings.commits_by_itself();
    consumer.order(|state| {
        let Some(slot) = state.slot(failing.place).filter(|slot| slot.done == failing.offset) else { return false };
        slot.seek(Next::At(offset));
        slot.resume_at = resume_at;
        // At once, so that a crash is unlikely to repeat the dead letter.
        if commits {
            slot.to_commit = offset;
        }
        true
    })
}

impl fmt::Debug for Listener {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Listener").field("consumer", &self.consumer).field("retries", &self.retries).finish()
    }
}
