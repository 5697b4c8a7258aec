//! Produce, versions 3 to 8, whose requests share one layout.

use super::{Writer, batch};
use crate::common::time::Span;

pub const KEY: u8 = 0;
pub const MIN_VERSION: i32 = 3;
pub const MAX_VERSION: i32 = 8;
/// From this version on, a reply names the records that the broker found bad.
pub const WITH_RECORD_ERRORS: u8 = 8;

/// The most bytes of a request on default settings. Event Hubs hangs up on one of over 1,046,528.
pub const DEFAULT_MAX_LEN: u32 = 1_000_000;
/// The most framing that a request for one batch has: a client id and a topic's name take up to 255 bytes each.
pub const MAX_FRAMING_LEN: u32 = (super::REQUEST_HEADER_LEN + START_LEN + TOPIC_LEN + PARTITION_LEN + 2 * 255) as u32;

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

/// Bytes after each offset in a reply: the append time and, from version 5, the log's start.
pub fn unused_len(version: u8) -> u32 {
    if version >= 5 { 16 } else { 8 }
}
