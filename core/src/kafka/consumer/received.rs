//! A record that has been read.

use core::fmt;

use super::partition_state::TopicPartition;
use super::topic_names::TopicNames;
use crate::kafka::wire::consumer::stored::{field, varint};
use crate::{Header, Timestamp};

/// Where a record is from, and when.
#[derive(Clone, Copy, Default)]
pub(super) struct Origin {
    pub tp: TopicPartition,
    pub offset: i64,
    pub timestamp: i64,
    pub stamped_by_broker: bool,
    /// How often a listener's handler has failed on the record.
    pub failures: u32,
}

/// One record from a topic. It borrows its bytes from the consumer's buffer, and its batch's CRC has been checked.
#[derive(Clone, Copy)]
pub struct Received<'a> {
    pub(super) topics: &'a TopicNames,
    pub(super) origin: Origin,
    /// Its key, value and headers, which are known to be well formed.
    pub(super) body: &'a [u8],
}

impl<'a> Received<'a> {
    /// The topic's name.
    pub fn topic(&self) -> &'a str {
        self.topics.get(self.origin.tp.topic).unwrap_or_default()
    }

    /// The partition.
    #[inline]
    pub fn partition(&self) -> u32 {
        self.origin.tp.partition.into()
    }

    /// Its offset in the partition.
    #[inline]
    pub fn offset(&self) -> u64 {
        self.origin.offset as u64
    }

    /// Its timestamp, unless it was sent without one.
    #[inline]
    pub fn timestamp(&self) -> Option<Timestamp> {
        (self.origin.timestamp >= 0).then_some(Timestamp(self.origin.timestamp))
    }

    /// Whether the broker set the timestamp, as it does on a topic with `LogAppendTime`.
    #[inline]
    pub fn is_stamped_by_broker(&self) -> bool {
        self.origin.stamped_by_broker
    }

    /// Which attempt of a [`Listener`](super::Listener)'s handler this is, from 1. Outside a listener it is 1.
    #[inline]
    pub fn attempt(&self) -> u32 {
        self.origin.failures.saturating_add(1)
    }

    /// Its key, or `None` if that is null.
    #[inline(always)]
    pub fn key(&self) -> Option<&'a [u8]> {
        field(&mut self.after_fields(0))?
    }

    /// Its value, or `None` if that is null.
    #[inline(always)]
    pub fn value(&self) -> Option<&'a [u8]> {
        field(&mut self.after_fields(1))?
    }

    /// Its headers, in order. A name that is not UTF-8 reads as `"\u{fffd}"`.
    pub fn headers(&self) -> impl Iterator<Item = Header<'a>> + use<'a> {
        self.raw_headers().map(|(name, value)| Header { name: str::from_utf8(name).unwrap_or("\u{fffd}"), value })
    }

    /// The value of the last header with this name, unless there is none or it is null.
    pub fn header(&self, name: &str) -> Option<&'a [u8]> {
        self.raw_headers().filter(|(found, _)| *found == name.as_bytes()).last()?.1
    }

    fn raw_headers(&self) -> impl Iterator<Item = (&'a [u8], Option<&'a [u8]>)> + use<'a> {
        let mut rest = self.after_fields(2);
        (0..varint(&mut rest).unwrap_or(0)).map_while(move |_| Some((field(&mut rest)??, field(&mut rest)?)))
    }

    #[inline(always)]
    fn after_fields(&self, count: usize) -> &'a [u8] {
        let mut rest = self.body;
        for _ in 0..count {
            field(&mut rest);
        }
        rest
    }
}

impl fmt::Debug for Received<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Received")
            .field("topic", &self.topic())
            .field("partition", &self.partition())
            .field("offset", &self.offset())
            .finish_non_exhaustive()
    }
}

#[cfg(feature = "defmt")]
impl defmt::Format for Received<'_> {
    fn format(&self, f: defmt::Formatter<'_>) {
        defmt::write!(f, "{=str}/{=u32} at {=u64}", self.topic(), self.partition(), self.offset());
    }
}
