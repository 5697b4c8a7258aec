//! A record that does not borrow from its consumer.

use alloc::boxed::Box;
use core::fmt;

use crate::kafka::consumer::received::{Origin, Received};
use crate::kafka::consumer::topic_names::TopicNames;
use crate::{Header, Timestamp};

/// A copy of a [`Received`] record, to keep or to send to another thread. It is one allocation.
#[derive(Clone)]
pub struct OwnedRecord {
    topics: TopicNames,
    origin: Origin,
    body: Box<[u8]>,
}

impl Received<'_> {
    /// Copies the record out of the consumer's buffer.
    ///
    /// The consumer still counts the record as finished at its next call. If the work on the copy may last longer than
    /// that, use [`Subscription::store_on_request`](crate::consumer::Subscription::store_on_request).
    pub fn detach(&self) -> OwnedRecord {
        OwnedRecord { topics: self.topics.clone(), origin: self.origin, body: self.body.into() }
    }
}

impl OwnedRecord {
    /// The record in its borrowed form, for the calls that take one.
    #[inline]
    pub fn as_received(&self) -> Received<'_> {
        Received { topics: &self.topics, origin: self.origin, body: &self.body }
    }

    /// The topic's name.
    pub fn topic(&self) -> &str {
        self.as_received().topic()
    }

    /// The partition.
    pub fn partition(&self) -> u32 {
        self.as_received().partition()
    }

    /// Its offset in the partition.
    pub fn offset(&self) -> u64 {
        self.as_received().offset()
    }

    /// Its timestamp, unless it was sent without one.
    pub fn timestamp(&self) -> Option<Timestamp> {
        self.as_received().timestamp()
    }

    /// As [`Received::attempt`].
    pub fn attempt(&self) -> u32 {
        self.as_received().attempt()
    }

    /// Its key, or `None` if that is null.
    pub fn key(&self) -> Option<&[u8]> {
        self.as_received().key()
    }

    /// Its value, or `None` if that is null.
    pub fn value(&self) -> Option<&[u8]> {
        self.as_received().value()
    }

    /// Its headers, in order. A name that is not UTF-8 reads as `"\u{fffd}"`.
    pub fn headers(&self) -> impl Iterator<Item = Header<'_>> {
        self.as_received().headers()
    }

    /// The value of the last header with this name, unless there is none or it is null.
    pub fn header(&self, name: &str) -> Option<&[u8]> {
        self.as_received().header(name)
    }
}

impl fmt::Debug for OwnedRecord {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("OwnedRecord").field(&self.as_received()).finish()
    }
}
