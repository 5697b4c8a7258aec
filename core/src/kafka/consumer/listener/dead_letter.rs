//! A dead letter, as Spring Kafka's `DeadLetterPublishingRecoverer` makes it.

use core::pin::Pin;
use core::task::{Context, Poll};
use core::time::Duration;

use embassy_futures::poll_once;

use super::HandlerError;
use crate::kafka::consumer::header_list::HeaderList;
use crate::kafka::consumer::{Received, refusal_of};
use crate::{Cause, Delivery, Error, ErrorCode, Header, Receipt, Record, Topic, Trouble};

/// Sends `record` to `topic`. Gives `None` if that cannot be done yet, as nothing here may wait.
pub(super) fn send(
    topic: &Topic,
    record: Received<'_>,
    error: &HandlerError,
    group: &str,
) -> Result<Option<Receipt>, Cause> {
    // `partitions` clears the refusal, so the refusal is read first.
    let refusal = refusal_of(topic);
    let Poll::Ready(Ok(count)) = poll_once(topic.partitions(Duration::ZERO)) else {
        return refusal.map_or(Ok(None), Err);
    };
    let origin = record.origin;
    let (partition, offset) = (record.partition().to_be_bytes(), origin.offset.to_be_bytes());
    let timestamp = origin.timestamp.to_be_bytes();
    let added = [
        Header::new("kafka_dlt-exception-fqcn", error.kind),
        Header::new("kafka_dlt-exception-message", error.message.as_str()),
        Header::new("kafka_dlt-original-topic", record.topic()),
        Header::new("kafka_dlt-original-partition", &partition),
        Header::new("kafka_dlt-original-offset", &offset),
        Header::new("kafka_dlt-original-timestamp", &timestamp),
        Header::new(
            "kafka_dlt-original-timestamp-type",
            if origin.stamped_by_broker { "LogAppendTime" } else { "CreateTime" },
        ),
    ];
    let group = (!group.is_empty()).then(|| Header::new("kafka_dlt-original-consumer-group", group));
    // Old exception headers would pile up until the record was too large to send.
    let is_old_exception =
        |name: &str| name.starts_with("kafka_dlt-exception-") || name.starts_with("kafka_dlt-key-exception-");
    let own = record.headers().filter(|header| !is_old_exception(header.name));
    let sent = HeaderList::<24>::collect(own.chain(added).chain(group)).and_then(|headers| {
        let partition = Some(record.partition()).filter(|&partition| partition < count);
        let (key, value, headers) = (record.key(), record.value(), headers.as_slice());
        topic.try_send_tracked(Record { key, value, headers, partition, ..Record::null() })
    });
    match sent {
        Ok(receipt) => Ok(Some(receipt)),
        Err(Error::Full | Error::NoSuchPartition { .. }) => Ok(None),
        Err(error) => Err(cause_of(error)),
    }
}

/// Gives a dead letter's outcome, and any refusal since the last poll. A refused letter stays with the producer, so
/// sending it again would repeat it.
pub(super) fn poll(receipt: &mut Receipt, cx: &mut Context<'_>) -> (Poll<Result<Delivery, Error>>, Option<Trouble>) {
    let mut refusal = None;
    loop {
        match Pin::new(&mut *receipt).poll(cx) {
            Poll::Ready(Err(Error::Kept(trouble))) => refusal = Some(trouble),
            outcome => return (outcome, refusal),
        }
    }
}

/// Why a dead letter was not accepted or not delivered.
pub(super) fn cause_of(error: Error) -> Cause {
    match error {
        Error::NotWritten(cause) | Error::Unknown(cause) => cause,
        Error::TooSmall { size, needed } => Cause::too_small(size, needed),
        Error::Closed => Cause::Closed,
        _ => Cause::Broker(ErrorCode::MESSAGE_TOO_LARGE),
    }
}
