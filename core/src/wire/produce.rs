//! Produce, versions 3 to 7, whose requests share one layout.

use super::{Reader, Writer, batch};
use crate::ErrorCode;
use crate::time::Span;

pub const KEY: u8 = 0;
pub const MIN_VERSION: i16 = 3;
pub const MAX_VERSION: i16 = 7;

/// Bytes before the first topic, after the request's header.
const START_LEN: usize = 12;
/// Bytes that a topic takes beside its name and partitions.
const TOPIC_LEN: usize = 6;
/// Bytes that a partition takes beside its records.
pub const PARTITION_LEN: usize = 8 + batch::HEADER_LEN;

/// Bytes of a request for one batch, beside its records and its topic's name.
pub fn framing_len(client_id: &str) -> usize {
    super::REQUEST_HEADER_LEN + client_id.len() + START_LEN + TOPIC_LEN + PARTITION_LEN
}

/// Starts the body, and gives the place of its count of topics.
pub fn write_start(out: &mut Writer<'_>, acks: i16, timeout: Span) -> usize {
    out.i16(-1); // No transactional id.
    out.i16(acks);
    out.i32(timeout.0.min(i32::MAX as u32) as i32);
    out.later_i32()
}

/// Starts a topic, and gives the place of its count of partitions.
pub fn write_topic(out: &mut Writer<'_>, name: &str) -> usize {
    out.string(name);
    out.later_i32()
}

/// Starts a partition, whose one batch follows with `records_len` bytes of records.
pub fn write_partition(out: &mut Writer<'_>, partition: u16, records_len: u32) {
    out.i32(partition.into());
    out.i32(batch::HEADER_LEN as i32 + records_len as i32);
}

pub enum Event<'a> {
    Topic(&'a [u8]),
    /// The answer for one partition of the last topic.
    Partition {
        index: i32,
        code: ErrorCode,
        offset: i64,
    },
    Throttle(Span),
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Next {
    Start,
    Entry,
    Done,
}

#[derive(Clone, Copy)]
pub struct Parser {
    next: Next,
    /// Bytes after each offset: the append time and, from version 5, the log's start.
    unused_len: u8,
    topics_left: u32,
    partitions_left: u32,
}

impl Parser {
    pub fn new(version: u8) -> Self {
        Self { next: Next::Start, unused_len: if version >= 5 { 16 } else { 8 }, topics_left: 0, partitions_left: 0 }
    }

    pub fn step<'a>(&mut self, reader: &mut Reader<'a>) -> Option<Option<Event<'a>>> {
        Some(if self.next == Next::Start {
            (self.topics_left, self.next) = (reader.count()?, Next::Entry);
            None
        } else if self.partitions_left > 0 {
            let (index, code, offset) = (reader.i32()?, ErrorCode(reader.i16()?), reader.i64()?);
            reader.bytes(self.unused_len.into())?;
            self.partitions_left -= 1;
            Some(Event::Partition { index, code, offset })
        } else if self.topics_left > 0 {
            let name = reader.string()?;
            self.partitions_left = reader.count()?;
            self.topics_left -= 1;
            Some(Event::Topic(name))
        } else {
            self.next = Next::Done;
            Some(Event::Throttle(Span(reader.count()?)))
        })
    }

    pub fn is_done(&self) -> bool {
        self.next == Next::Done
    }
}
