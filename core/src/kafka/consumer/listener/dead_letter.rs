//! A dead letter, as Spring Kafka's `DeadLetterPublishingRecoverer` makes it, from its first send to its acknowledgement.

use core::pin::Pin;
use core::task::{Context, Poll};
use core::time::Duration;

use embassy_futures::poll_once;

use super::HandlerError;
use super::heap::RecordCopy;
use crate::common::backoff::Random;
use crate::common::ledger::Access;
use crate::common::logging::emit;
use crate::common::time::Span;
use crate::kafka::consumer::header_list::HeaderList;
use crate::kafka::consumer::received::Origin;
use crate::kafka::consumer::{Received, refusal_of};
use crate::{Cause, Error, ErrorCode, Header, Instant, Producer, Receipt, Record, Topic};

/// How long a dead letter may go unacknowledged before that is reported, and between such reports.
const OVERDUE: Span = Span::seconds(10);

pub(super) struct DeadLetter {
    pub origin: Origin,
    /// Without a copy, the record is fetched again for each send.
    pub copy: Option<RecordCopy>,
    error: HandlerError,
    detail: Detail,
    state: State,
    pauses: u16,
    /// The letter has been reported as refused or overdue.
    pub is_stuck: bool,
    pub report_at: Instant,
}

enum State {
    Unsent { until: Instant },
    Sent(Receipt),
}

/// The headers that a letter adds. A letter that is too large goes again with the next fewer.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Detail {
    Nothing,
    /// The original topic, partition and offset. The headers of earlier dead letters are left out.
    Address,
    /// All but the exception.
    Origin,
    Everything,
}

/// What sending and polling need of the listener.
pub(super) struct LetterContext<'a> {
    pub producer: &'a Producer,
    pub group: &'a str,
    pub random: &'a mut Random,
    pub now: Instant,
}

impl DeadLetter {
    pub fn new(origin: Origin, copy: Option<RecordCopy>, error: HandlerError, now: Instant) -> Self {
        let (detail, state) = (Detail::Everything, State::Unsent { until: now });
        Self { origin, copy, error, detail, state, pauses: 0, is_stuck: false, report_at: now + OVERDUE }
    }

    /// Has the letter sent anew, since its last transaction was not committed. It keeps the size that it has shrunk to.
    pub fn restart(&mut self, now: Instant) {
        (self.state, self.report_at) = (State::Unsent { until: now }, now + OVERDUE);
    }

    /// When the letter is to be sent, unless the producer has it.
    pub fn send_at(&self) -> Option<Instant> {
        if let State::Unsent { until } = self.state { Some(until) } else { None }
    }

    /// Whether the consumer has to bring the record before the letter can go on.
    pub fn needs_record(&self) -> bool {
        self.copy.is_none() && self.send_at().is_some()
    }

    /// Hands the letter to the producer, or sets the time for another try. Nothing here may wait.
    pub fn send(
        &mut self,
        cx: &mut LetterContext<'_>,
        topic: Result<&Topic, Error>,
        record: Received<'_>,
    ) -> Result<(), Error> {
        match topic.and_then(|topic| self.try_send(topic, record, cx.group).map_err(|cause| self.report(cause, cx.now)))
        {
            Ok(Some(receipt)) => {
                self.state = State::Sent(receipt);
                // The time before the first send may have gone to a handler, and says nothing of the broker.
                if !self.is_stuck {
                    self.report_at = cx.now + OVERDUE;
                }
                Ok(())
            }
            unsent => {
                self.pause(cx);
                unsent.map(|_| ())
            }
        }
    }

    /// Gives whether the broker has acknowledged the letter. Fails if there is something to report.
    pub fn poll(&mut self, cx: &mut LetterContext<'_>, task: &mut Context<'_>) -> Result<bool, Error> {
        let mut refusal = None;
        while let State::Sent(receipt) = &mut self.state
            && let Poll::Ready(outcome) = Pin::new(receipt).poll(task)
        {
            match outcome.map_err(|error| (error, cause_of(error))) {
                Ok(_) => return Ok(true),
                // A refused letter stays with the producer, so sending it again would repeat it.
                Err((Error::Kept(trouble), _)) => refusal = Some(trouble),
                Err((_, cause)) if self.shrink(cause) => self.state = State::Unsent { until: cx.now },
                Err((_, cause)) => {
                    self.pause(cx);
                    return Err(self.report(cause, cx.now));
                }
            }
        }
        if refusal.is_none() && cx.now < self.report_at {
            return Ok(false);
        }
        let trouble = refusal.or_else(|| cx.producer.shared.ledger(|ledger| ledger.obstacle()));
        Err(self.report(trouble.map_or(Cause::NoReply, |trouble| trouble.cause()), cx.now))
    }

    /// Gives `None` while the topic's partitions are not known, or the pool is full.
    fn try_send(&mut self, topic: &Topic, record: Received<'_>, group: &str) -> Result<Option<Receipt>, Cause> {
        // `partitions` clears the refusal, so the refusal is read first.
        let refusal = refusal_of(topic);
        let Poll::Ready(Ok(count)) = poll_once(topic.partitions(Duration::ZERO)) else {
            return refusal.map_or(Ok(None), Err);
        };
        let partition = Some(record.partition()).filter(|&partition| partition < count);
        loop {
            match self.append(topic, partition, record, group) {
                Ok(receipt) => return Ok(Some(receipt)),
                Err(Error::Full | Error::NoSuchPartition { .. }) => return Ok(None),
                Err(error) if self.shrink(cause_of(error)) => {}
                Err(error) => return Err(cause_of(error)),
            }
        }
    }

    fn append(
        &self,
        topic: &Topic,
        partition: Option<u32>,
        record: Received<'_>,
        group: &str,
    ) -> Result<Receipt, Error> {
        let Origin { offset, timestamp, stamped_by_broker, .. } = record.origin;
        let (index, offset, timestamp) =
            (record.partition().to_be_bytes(), offset.to_be_bytes(), timestamp.to_be_bytes());
        let timestamp_type = if stamped_by_broker { "LogAppendTime" } else { "CreateTime" };
        let added = [
            (Detail::Everything, Header::new("kafka_dlt-exception-fqcn", self.error.kind)),
            (Detail::Everything, Header::new("kafka_dlt-exception-message", self.error.message.as_str())),
            (Detail::Address, Header::new("kafka_dlt-original-topic", record.topic())),
            (Detail::Address, Header::new("kafka_dlt-original-partition", &index)),
            (Detail::Address, Header::new("kafka_dlt-original-offset", &offset)),
            (Detail::Origin, Header::new("kafka_dlt-original-timestamp", &timestamp)),
            (Detail::Origin, Header::new("kafka_dlt-original-timestamp-type", timestamp_type)),
        ];
        let group =
            (!group.is_empty()).then(|| (Detail::Origin, Header::new("kafka_dlt-original-consumer-group", group)));
        let added =
            added.into_iter().chain(group).filter(|&(detail, _)| detail <= self.detail).map(|(_, header)| header);
        let own = record.headers().filter(|header| match header.name.strip_prefix("kafka_dlt-") {
            // Old exception headers would pile up until the record was too large to send.
            Some(old) => self.detail > Detail::Address && !old.trim_start_matches("key-").starts_with("exception-"),
            None => true,
        });
        let headers = HeaderList::<24>::collect(own.chain(added))?;
        let (key, value, headers) = (record.key(), record.value(), headers.as_slice());
        topic.try_send_tracked(Record { key, value, headers, partition, ..Record::null() })
    }

    /// Leaves out some headers if `cause` says that the letter is too large. Gives whether it has.
    fn shrink(&mut self, cause: Cause) -> bool {
        let is_too_large =
            matches!(cause, Cause::Broker(ErrorCode::MESSAGE_TOO_LARGE | ErrorCode::RECORD_LIST_TOO_LARGE));
        self.detail = match self.detail {
            Detail::Everything if is_too_large => Detail::Origin,
            Detail::Origin if is_too_large => Detail::Address,
            Detail::Address if is_too_large => Detail::Nothing,
            _ => return false,
        };
        let Origin { tp, offset, .. } = self.origin;
        emit!(warn, "the dead letter of partition {} offset {} is too large, and loses headers", tp.partition, offset);
        true
    }

    fn pause(&mut self, cx: &mut LetterContext<'_>) {
        let pause = cx.producer.shared.config.retry_backoff.after(&mut self.pauses, cx.random);
        self.state = State::Unsent { until: cx.now + pause };
    }

    fn report(&mut self, cause: Cause, now: Instant) -> Error {
        self.is_stuck = true;
        self.report_at = now + OVERDUE;
        Error::DeadLetter { partition: self.origin.tp.partition.into(), offset: self.origin.offset as u64, cause }
    }
}

/// Why a dead letter was not accepted or not delivered.
fn cause_of(error: Error) -> Cause {
    match error {
        Error::NotWritten(cause) | Error::Unknown(cause) => cause,
        Error::Kept(trouble) => trouble.cause(),
        Error::TooSmall { size, needed } => Cause::too_small(size, needed),
        Error::TooLarge { .. } | Error::TooManyHeaders { .. } => Cause::Broker(ErrorCode::MESSAGE_TOO_LARGE),
        Error::Closed => Cause::Closed,
        // An interceptor has rejected it.
        _ => Cause::Broker(ErrorCode::INVALID_RECORD),
    }
}
