//! What a call can fail with.

use core::fmt;

use crate::common::errors::LastTrouble;
use crate::{Cause, Failures, Size, Trouble};

/// What a call can fail with. A record that `send` refuses was not accepted, and gets no outcome.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum Error {
    /// There is no room now. There will be once earlier records are settled.
    #[error("the pool is full; try again later, or use a send that waits")]
    Full,
    /// The record can never fit.
    #[error("the record needs {size} bytes, but {of} is {limit}; shrink it or raise that limit")]
    TooLarge {
        /// The record's size, with the most that its framing can add.
        size: usize,
        /// The limit, in bytes.
        limit: usize,
        /// Which limit it is.
        of: Limit,
    },
    /// A key's or value's serializer failed, for this reason.
    #[cfg(feature = "typed")]
    #[error("the record could not be serialized: {0}")]
    Serializer(&'static str),
    /// An interceptor rejected the record, for this reason.
    #[cfg(feature = "interceptors")]
    #[error("an interceptor rejected the record: {0}")]
    Rejected(&'static str),
    /// The record names a partition that its topic does not have.
    #[error("there is no partition {partition}; the topic has {count}, numbered from 0")]
    NoSuchPartition {
        /// The partition that was named.
        partition: u32,
        /// How many partitions the topic has, or the most that it can have while that is not known.
        count: u32,
    },
    /// Kafka allows no topic of this name.
    #[error("a topic's name is 1 to 249 letters, digits, dots, underscores or dashes")]
    InvalidTopicName,
    /// AMQP cannot carry the message or the declaration, for this reason.
    #[cfg(feature = "amqp")]
    #[error("AMQP cannot carry this: {0}")]
    InvalidMessage(&'static str),
    /// One of the memory's sizes is too small for this program.
    #[error("{}", Cause::too_small(*size, *needed))]
    TooSmall {
        /// What to raise.
        size: Size,
        /// What to raise it to.
        needed: usize,
    },
    /// A setting is invalid.
    #[error("invalid configuration: {0}")]
    Config(&'static str),
    /// A wait reached its limit. Accepted records are kept, and may still be delivered.
    #[error("timed out{}", LastTrouble(.0))]
    TimedOut(Option<Trouble>),
    /// The broker refuses a login, a certificate, a topic or a quota that the awaited records need. They are kept and
    /// tried again, so do not send them again. Wait again once the cause is mended, or close to get them back.
    #[error("{0}; the records are kept, and will be tried again")]
    Kept(Trouble),
    /// The awaited record is not in the log.
    #[error("the record was not written: {0}")]
    NotWritten(Cause),
    /// The awaited record may or may not be in the log.
    #[error("the record may or may not have been written: {0}")]
    Unknown(Cause),
    /// Records have failed since the last flush.
    #[error("{0}")]
    Undelivered(Failures),
    /// The cluster will not serve the request.
    #[error("{0}")]
    Unavailable(Cause),
    /// A callback made a blocking call that needs the thread which runs the callback.
    #[error("a callback cannot wait for its own producer; use try_send, or hand the work to another thread")]
    WouldDeadlock,
    /// The operating system would not let the producer start.
    #[error("the system refused a thread or a file descriptor; raise the process's limits")]
    NoResources,
    /// Records cannot be handed over.
    #[cfg(feature = "consumer")]
    #[error("{0}")]
    Unreadable(super::Unreadable),
    /// A consumer's position was outside the log, so it has moved: to the oldest record or, from past the end, to
    /// where its subscription starts.
    #[cfg(feature = "consumer")]
    #[error("offset {offset} is not in the log of partition {partition}; reading goes on from one end of it")]
    OutOfRange {
        /// The partition.
        partition: u32,
        /// Where the consumer was.
        offset: u64,
    },
    /// The log has lost records that the consumer had read, as after an unclean election. Reading goes on with the
    /// records that have taken their offsets.
    #[cfg(feature = "consumer")]
    #[error(
        "partition {partition} of {topic} was cut back from offset {offset} to {resumes_at}; reading goes on from there"
    )]
    Truncated {
        /// The topic.
        topic: super::TopicLabel,
        /// The partition.
        partition: u32,
        /// Where the consumer was.
        offset: u64,
        /// The first offset whose record is gone.
        resumes_at: u64,
    },
    /// A topic has been deleted and made again. The consumer reads the new one from its start.
    #[cfg(feature = "consumer")]
    #[error("topic {0} has been deleted and made again; reading goes on from its start")]
    TopicRecreated(super::TopicLabel),
    /// Under `Subscription::never_reset`, a partition has no committed offset, or its position is outside the log. The
    /// partition waits for a seek.
    #[cfg(feature = "consumer")]
    #[error("partition {partition} of {topic} has no offset that is in its log; seek it, or set auto.offset.reset")]
    NoOffset {
        /// The topic.
        topic: super::TopicLabel,
        /// The partition.
        partition: u32,
    },
    /// The consumer does not read that partition.
    #[cfg(feature = "consumer")]
    #[error("this consumer does not read that partition")]
    NotAssigned,
    /// Offsets were not committed, so their records will be read again.
    #[cfg(feature = "consumer")]
    #[error("the offsets were not committed: {0}")]
    NotCommitted(Cause),
    /// A dead letter has not been acknowledged. Its partition waits, and the listener keeps trying.
    #[cfg(feature = "consumer")]
    #[error("partition {partition} waits at offset {offset} for its dead letter: {cause}")]
    DeadLetter {
        /// The partition of the record that failed.
        partition: u32,
        /// That record's offset.
        offset: u64,
        /// What stands in the way.
        cause: Cause,
    },
    /// The record does not say where its reply should go.
    #[cfg(feature = "consumer")]
    #[error("the record has no valid reply topic and partition; check the names of the headers")]
    NotARequest,
    /// Every place for a pending request is taken.
    #[cfg(feature = "consumer")]
    #[error("too many requests are pending; await or drop some, or raise PENDING or max_pending")]
    TooManyRequests,
    /// Without `alloc`, a request or a reply has room for only so many headers, with those that are added to it.
    #[cfg(feature = "consumer")]
    #[error("the record has more than {limit} headers; send fewer, or turn on alloc")]
    TooManyHeaders {
        /// How many there is room for.
        limit: usize,
    },
    /// The Kafka transaction is not committed, and never will be.
    #[cfg(feature = "transactions")]
    #[error("the transaction was aborted: {0}")]
    Aborted(Cause),
    /// The commit has left, and has no answer. Do not repeat the transaction before that is settled.
    #[cfg(feature = "transactions")]
    #[error("the transaction may or may not be committed: {0}")]
    CommitUnknown(Cause),
    /// A producer with a transactional id takes records only while a transaction is open.
    #[cfg(feature = "transactions")]
    #[error("the producer has a transactional.id, and no transaction is open; begin one")]
    NoTransaction,
    /// The spool cannot be opened.
    #[cfg(feature = "spool")]
    #[error("{0}")]
    Spool(#[from] super::SpoolFailure),
    /// The producer is closed.
    #[error("the producer is closed")]
    Closed,
}

/// A limit on the size of one record.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum Limit {
    /// [`Config::max_request_size`](crate::Config::max_request_size).
    Request,
    /// The whole pool.
    Pool,
    /// What a spool takes: a third of the pool, and half of a segment.
    Spool,
    /// The room for a typed key, and that for the headers which interceptors add. Each is 1 KiB, or 96 bytes with a
    /// device's memory or no operating system. Plain keys and the record's own headers have no such limit.
    #[cfg(any(feature = "typed", feature = "interceptors"))]
    Extras,
}

impl fmt::Display for Limit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Request => "max.request.size",
            Self::Pool => "the pool (buffer.memory)",
            Self::Spool => "the limit that follows from the sizes of the spool and the pool",
            #[cfg(any(feature = "typed", feature = "interceptors"))]
            Self::Extras => "the room for a typed key or for added headers",
        })
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn an_error_is_small_enough_for_clippy_to_let_callers_return_it() {
        assert!(size_of::<super::Error>() < 128, "{}", size_of::<super::Error>());
    }
}
