//! Where replies come back, and how they are told apart.

use core::fmt;
use core::time::Duration;

use crate::common::gated::Gated;
use crate::common::heap;
use crate::common::time::Span;
use crate::kafka::consumer::{Position, Subscription};
use crate::kafka::topic_registry::is_topic_name;
use crate::{Error, Text};

/// The names of the three headers that tie a reply to its request. The defaults are Spring Kafka's. A name is
/// anything that makes a [`Text`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct ReplyHeaders<T = &'static str> {
    /// Any bytes, which the reply repeats. The default is `kafka_correlationId`.
    pub correlation_id: T,
    /// The topic's name. The default is `kafka_replyTopic`.
    pub reply_topic: T,
    /// The partition, as four big-endian bytes. The default is `kafka_replyPartition`.
    pub reply_partition: T,
}

impl Default for ReplyHeaders<&str> {
    fn default() -> Self {
        Self {
            correlation_id: "kafka_correlationId",
            reply_topic: "kafka_replyTopic",
            reply_partition: "kafka_replyPartition",
        }
    }
}

/// The names of a requester's or a responder's [`ReplyHeaders`].
#[derive(Clone)]
pub(super) struct HeaderNames([Text; 3]);

impl HeaderNames {
    #[inline]
    pub fn new(names: ReplyHeaders<impl Into<Text>>) -> Self {
        Self([names.correlation_id.into(), names.reply_topic.into(), names.reply_partition.into()])
    }

    #[inline]
    pub fn get(&self) -> ReplyHeaders<&str> {
        let [correlation_id, reply_topic, reply_partition] = &self.0;
        ReplyHeaders {
            correlation_id: correlation_id.as_str(),
            reply_topic: reply_topic.as_str(),
            reply_partition: reply_partition.as_str(),
        }
    }

    pub fn correlation_id(&self) -> &Text {
        &self.0[0]
    }
}

impl fmt::Debug for HeaderNames {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.get().fmt(f)
    }
}

/// Where a [`Requester`](super::Requester)'s replies come back, and how they are told apart.
///
/// ```
/// use batchling::consumer::Replies;
///
/// # let serial_number = 1234;
/// let replies = Replies::on("device-replies").partition(serial_number % 8);
/// ```
#[derive(Clone)]
#[must_use]
pub struct Replies {
    pub(super) topic: Text,
    pub(super) subscription: Subscription,
    pub(super) partition: u32,
    pub(super) reads_all: bool,
    pub(super) timeout: Span,
    pub(super) headers: HeaderNames,
    pub(super) ids: Option<fn(&mut [u8; Self::MAX_ID_LEN]) -> usize>,
    pub(super) max_pending: Gated<usize, { heap::IS_PRESENT as usize }>,
}

impl Replies {
    /// The bytes in the longest correlation id that a requester can wait for.
    pub const MAX_ID_LEN: usize = 48;

    /// Replies on partition 0 of this topic. Any number of requesters can share a partition.
    #[inline]
    pub fn on(topic: impl Into<Text>) -> Self {
        let topic = topic.into();
        Self {
            subscription: Subscription::new(topic.clone()).start_at(Position::Latest),
            topic,
            partition: 0,
            reads_all: false,
            timeout: Span::seconds(5),
            headers: HeaderNames::new(ReplyHeaders::default()),
            ids: None,
            max_pending: Gated::new(4096),
        }
    }

    /// Asks for replies on this partition.
    #[inline]
    pub fn partition(self, partition: u32) -> Self {
        Self { partition, ..self }
    }

    /// Reads the topic's other partitions too, for a responder that pays no heed to the partition that is asked for.
    #[inline]
    pub fn from_any_partition(self) -> Self {
        Self { reads_all: true, ..self }
    }

    /// The timeout of a request that names none. The default is 5 s.
    #[inline]
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout: Span::of(timeout), ..self }
    }

    /// Uses other names for the headers.
    #[inline]
    pub fn headers(self, headers: ReplyHeaders<impl Into<Text>>) -> Self {
        Self { headers: HeaderNames::new(headers), ..self }
    }

    /// Has `make` write each correlation id, and give its length. Ids must differ across devices and restarts.
    ///
    /// By default an id is 16 bytes: the producer id, which the cluster never hands out twice, and a count. That needs
    /// idempotence, and no source of randomness.
    #[inline]
    pub fn correlation_ids(self, make: fn(&mut [u8; Self::MAX_ID_LEN]) -> usize) -> Self {
        Self { ids: Some(make), ..self }
    }

    /// Whether [`correlation_ids`](Self::correlation_ids) has been set.
    #[doc(hidden)]
    pub fn has_own_ids(&self) -> bool {
        self.ids.is_some()
    }

    pub(super) fn check(&self) -> Result<(), Error> {
        if !is_topic_name(self.topic.as_str()) {
            Err(Error::InvalidTopicName)
        } else if self.partition >= u16::MAX.into() {
            Err(Error::Config("the reply partition must be below 65535"))
        } else {
            Ok(())
        }
    }
}

impl fmt::Debug for Replies {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Replies")
            .field("topic", &self.topic.as_str())
            .field("partition", &self.partition)
            .field("headers", &self.headers)
            .finish_non_exhaustive()
    }
}
