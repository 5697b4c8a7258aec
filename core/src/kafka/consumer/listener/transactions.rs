//! Calling the handler inside transactions, for a transactional subscription.
//!
//! Records share a transaction while they come without a wait. A failed attempt that has sent something aborts it, and
//! the consumer goes back. A record that has failed gets a transaction of its own from then on, so it cannot undo the
//! work on other records twice. No partition is held: a dead letter and its record's offset are committed together.

use core::mem;
use core::task::Context;
use core::time::Duration;

use super::dead_letter::{DeadLetter, LetterContext};
use super::dispatcher::{Dispatcher, Next, Taken};
use super::wait::until_ready;
use super::{HandlerError, heap};
use crate::common::backoff::Backoff;
use crate::common::logging::emit;
use crate::common::time::Span;
use crate::kafka::consumer::Received;
use crate::kafka::consumer::availability::Availability;
use crate::kafka::consumer::received::Origin;
use crate::{Cause, Error, ErrorCode, Instant, Transaction, TransactionFailure};

/// A transaction takes no more records once it is this old. It is the commit interval of Kafka Streams.
const MAX_AGE: Span = Span(100);

/// How long a partition waits after its dead letter has been reported.
const LETTER_BACKOFF: Backoff = Backoff { first: Span::seconds(1), max: Span::seconds(1) };

pub(super) async fn run(
    dispatcher: &mut Dispatcher,
    handler: &mut impl AsyncFnMut(Received<'_>) -> Result<(), HandlerError>,
) -> Result<(), Error> {
    let mut run = Run { dispatcher, open: None, max_records: u32::MAX };
    loop {
        let Some(open) = &run.open else {
            if run.wait_for_record().await?.is_none() {
                return Ok(());
            }
            // The consumer may be moved back during this wait, so the record is looked for again.
            run.begin().await?;
            continue;
        };
        let (now, records) = (run.dispatcher.now(), open.records);
        if records > 0 && (records >= run.max_records || now >= open.commit_at) {
            run.commit().await?;
            continue;
        }
        match run.find_record(now) {
            Ok(Next::Ready(Some(origin))) if origin.failures == 0 || records == 0 => {
                run.take(origin, handler).await?;
            }
            found => {
                let committed = run.commit().await;
                found.and(committed)?;
            }
        }
    }
}

/// One run. Dropping it aborts the open transaction.
struct Run<'a> {
    dispatcher: &'a mut Dispatcher,
    open: Option<Open>,
    /// It halves at each abort, since a transaction may be too much for a device's slots, or hold one bad record.
    max_records: u32,
}

struct Open {
    transaction: Transaction,
    /// How many of the consumer's records it covers.
    records: u32,
    commit_at: Instant,
}

impl Run<'_> {
    fn limit(&self) -> Duration {
        Duration::from_millis(self.dispatcher.consumer.producer.shared.config.transaction_limit().0.into())
    }

    async fn begin(&mut self) -> Result<(), Error> {
        let transaction = self.dispatcher.consumer.producer.begin(self.limit()).await?;
        self.open = Some(Open { transaction, records: 0, commit_at: self.dispatcher.now() + MAX_AGE });
        Ok(())
    }

    /// Commits the open transaction with the consumer's offsets. Gives whether it is known to be committed. It fails
    /// only for an abort that neither a rebalance nor the size of the transaction explains.
    async fn commit(&mut self) -> Result<bool, Error> {
        let Some(Open { transaction, records, .. }) = self.open.take() else { return Ok(false) };
        let outcome = match transaction.add_offsets(&mut self.dispatcher.consumer) {
            Ok(()) => transaction.commit(self.limit()).await,
            Err(error) => Err(error),
        };
        let Err(error) = outcome else {
            self.max_records = self.max_records.saturating_add(self.max_records / 8 + 1);
            return Ok(true);
        };
        match error {
            Error::Aborted(cause) if is_rebalance(cause) => {}
            Error::Aborted(_) if records > 1 => self.max_records = records / 2,
            Error::CommitUnknown(_) => {}
            _ => return Err(error),
        }
        emit!(warn, "a listener goes back to its group's offsets: {}", error);
        Ok(false)
    }

    async fn wait_for_record(&mut self) -> Result<Option<Origin>, Error> {
        until_ready(&self.dispatcher.consumer.producer.clone(), |_, now| self.find_record(now)).await
    }

    /// Goes to a record whose turn has come. `Ready(None)` ends the run.
    fn find_record(&mut self, now: Instant) -> Result<Next<Option<Origin>>, Error> {
        let dispatcher = &mut *self.dispatcher;
        (0..dispatcher.queues.len()).for_each(|index| dispatcher.resume_if_ready(index, now));
        loop {
            match dispatcher.consumer.peek()? {
                Availability::NoMore => return Ok(Next::Ready(None)),
                Availability::Record => {}
                _ => return Ok(Next::Wait(dispatcher.next_deadline(now))),
            }
            let origin = dispatcher.consumer.record().origin;
            let Ok(index) = dispatcher.position(origin.tp) else { return Ok(Next::Ready(Some(origin))) };
            let (queue, failures) = (&dispatcher.queues[index], dispatcher.queues[index].failures(origin.offset));
            if failures == 0 || !queue.is_blocked(now) {
                return Ok(Next::Ready(Some(Origin { failures, ..origin })));
            } else if let Taken::NotYet = dispatcher.pause(index, now) {
                return Ok(Next::Wait(dispatcher.next_deadline(now)));
            }
        }
    }

    /// Gives the consumer's current record to the handler or, once its attempts are over, to the dead-letter topic.
    async fn take(
        &mut self,
        origin: Origin,
        handler: &mut impl AsyncFnMut(Received<'_>) -> Result<(), HandlerError>,
    ) -> Result<(), Error> {
        let earlier = (origin.failures > 0).then(|| self.dispatcher.open_queue(origin.tp));
        if let Some(index) = earlier.filter(|&index| !self.dispatcher.queues[index].letters.is_empty()) {
            return self.recover(index, origin).await;
        }
        self.take_has_sent();
        let result = handler(Received { origin, ..self.dispatcher.consumer.record() }).await;
        let is_last = earlier.is_some() || result.is_err();
        match result {
            // An error that the transaction's own failure may have caused is not held against the record.
            Err(error) if is_open(self.dispatcher) => self.note_failure(origin, error),
            _ => {
                self.finish_record();
                if is_last && self.commit().await? {
                    earlier.into_iter().for_each(|index| self.dispatcher.queues[index].end_attempts());
                }
            }
        }
        Ok(())
    }

    /// Gives whether a record has been sent since the last call.
    fn take_has_sent(&self) -> bool {
        self.dispatcher.consumer.producer.shared.lock(|state| mem::take(&mut state.transaction.has_new_records))
    }

    fn finish_record(&mut self) {
        self.dispatcher.consumer.finished = true;
        self.open.iter_mut().for_each(|open| open.records += 1);
    }

    fn note_failure(&mut self, origin: Origin, error: HandlerError) {
        if self.take_has_sent() {
            self.open = None;
        }
        let dispatcher = &mut *self.dispatcher;
        let error = dispatcher.retries.review(Received { origin, ..dispatcher.consumer.record() }, error);
        dispatcher.count(|counts| counts.failed_attempts += 1);
        let (index, now) = (dispatcher.open_queue(origin.tp), dispatcher.now());
        let queue = &mut dispatcher.queues[index];
        let backoff =
            if error.is_final { Backoff { first: Span(0), max: Span(0) } } else { dispatcher.retries.backoff };
        queue.schedule_retry(origin.offset, backoff, &mut dispatcher.random, now);
        queue.letters.clear();
        if error.is_final {
            heap::push(&mut queue.letters, DeadLetter::new(origin, None, error, now));
        }
    }

    /// Commits the current record, whose attempts are over, with its dead letter or as skipped.
    async fn recover(&mut self, index: usize, Origin { tp, offset, .. }: Origin) -> Result<(), Error> {
        let (skips, dispatcher) = (self.dispatcher.retries.skips(), &mut *self.dispatcher);
        let (producer, now) = (dispatcher.consumer.producer.clone(), dispatcher.now());
        dispatcher.queues[index].letters.iter_mut().for_each(|letter| letter.restart(now));
        if !skips && let Err(error) = until_ready(&producer, |task, now| deliver(dispatcher, index, task, now)).await {
            let now = dispatcher.now();
            dispatcher.queues[index].schedule_retry(offset, LETTER_BACKOFF, &mut dispatcher.random, now);
            return Err(error);
        }
        self.finish_record();
        if self.commit().await? {
            let Dispatcher { queues, consumer, .. } = &mut *self.dispatcher;
            let queue = &mut queues[index];
            queue.letters.clear();
            queue.end_attempts();
            let topic = consumer.settings.topics.get(tp.topic).unwrap_or_default();
            if skips {
                emit!(error, "skipping {}/{} offset {}", topic, tp.partition, offset);
            } else {
                emit!(warn, "{}/{} offset {} is now a dead letter", topic, tp.partition, offset);
            }
            self.dispatcher.count(|counts| *if skips { &mut counts.skipped } else { &mut counts.dead_letters } += 1);
        }
        Ok(())
    }
}

/// Sends the current record's dead letter. It is ready once the broker has that, or the transaction cannot commit.
fn deliver(dispatcher: &mut Dispatcher, index: usize, task: &mut Context<'_>, now: Instant) -> Result<Next<()>, Error> {
    let is_open = is_open(dispatcher);
    let Dispatcher { consumer, retries, queues, destinations, random, .. } = dispatcher;
    let (producer, record) = (&consumer.producer, consumer.record());
    let cx = &mut LetterContext { producer, group: consumer.settings.group_id(), random, now };
    let Some(letter) = queues[index].letters.front_mut() else { unreachable!() };
    if is_open && letter.send_at().is_some_and(|time| time <= now) {
        letter.send(cx, destinations.open(producer, retries, record.origin.tp.topic, record.topic()), record)?;
    }
    Ok(if letter.poll(cx, task)? || !is_open && letter.send_at().is_some() {
        Next::Ready(())
    } else {
        Next::Wait(letter.send_at().unwrap_or(Instant::NEVER).min(letter.report_at))
    })
}

/// Whether the transaction may still commit.
fn is_open(dispatcher: &Dispatcher) -> bool {
    dispatcher.consumer.producer.shared.lock(|state| state.transaction.is_open())
}

fn is_rebalance(cause: Cause) -> bool {
    matches!(
        cause,
        Cause::Transaction(TransactionFailure::ConsumerMoved)
            | Cause::Broker(
                ErrorCode::REBALANCE_IN_PROGRESS | ErrorCode::ILLEGAL_GENERATION | ErrorCode::UNKNOWN_MEMBER_ID
            )
    )
}
