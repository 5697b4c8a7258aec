//! Produce, versions 3 to 8, whose requests share one layout. Transactions also use version 12, its flexible form.

use core::ops::RangeInclusive;

use super::{Api, Decoder, Encoding, OpenArray, START, Step, Writer, batch};
use crate::ErrorCode;
use crate::common::linked::HAS_TRANSACTIONS;
use crate::common::time::Span;

pub const KEY: u8 = 0;
pub const VERSIONS: RangeInclusive<u8> = 3..=8;
/// From this version on, a reply gives the start of each partition's log.
const WITH_LOG_START: u8 = 5;
/// From this version on, a reply names the records that the broker found bad.
pub const WITH_RECORD_ERRORS: u8 = 8;

pub const fn api(version: u8) -> Api {
    Api::classic(KEY, version)
}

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
#[inline(always)]
pub fn framing_len(client_id: &str, transactional_id: Option<&str>) -> usize {
    // A transaction's request may be in the flexible encoding, which adds up to four bytes.
    let for_transactions = transactional_id.map_or(0, |id| id.len() + 4);
    super::REQUEST_HEADER_LEN + client_id.len() + for_transactions + START_LEN + TOPIC_LEN + PARTITION_LEN
}

/// The bytes that follow a batch: in the flexible encoding, the ends of its partition, its topic and its request.
#[inline(always)]
pub fn trailer_len(encoding: Encoding) -> usize {
    if encoding.is_flexible() { 3 } else { 0 }
}

/// The fields of a request that come before its topics.
pub struct Request<'a> {
    pub transactional_id: Option<&'a str>,
    pub acks: i16,
    pub timeout: Span,
}

impl Request<'_> {
    /// Starts the body, and opens its array of topics.
    #[inline(always)]
    pub fn begin(self, out: &mut Writer<'_>, encoding: Encoding) -> OpenArray {
        match self.transactional_id {
            Some(id) => encoding.string(out, id),
            None => out.i16(-1),
        }
        out.i16(self.acks);
        out.i32(self.timeout.0.min(i32::MAX as u32) as i32);
        encoding.begin_array(out)
    }
}

/// Starts a topic, and opens its array of partitions.
pub fn begin_topic(out: &mut Writer<'_>, encoding: Encoding, name: &str) -> OpenArray {
    encoding.string(out, name);
    encoding.begin_array(out)
}

/// Starts a partition, whose one batch follows with `records_len` bytes of records.
pub fn write_partition(out: &mut Writer<'_>, encoding: Encoding, partition: u16, records_len: u32) {
    out.i32(partition.into());
    out.i32(encoding.padded_len(batch::HEADER_LEN as u32 + records_len));
}

/// Ends a partition, after its records.
#[inline(always)]
pub fn end_partition(out: &mut Writer<'_>, encoding: Encoding) {
    encoding.end_struct(out);
}

pub enum Event<'a> {
    Topic {
        name: &'a [u8],
    },
    /// The answer for one partition of the last topic.
    Partition(PartitionResponse),
    /// The broker found this record of the last partition's batch bad. From [`WITH_RECORD_ERRORS`] on, every partition
    /// ends with one of these that has no index.
    RecordError {
        batch_index: Option<i32>,
    },
    /// The pause that the broker asks for. It is the last event.
    Throttle(Span),
}

#[derive(Clone, Copy)]
pub struct PartitionResponse {
    pub index: i32,
    pub code: ErrorCode,
    pub base_offset: i64,
}

const TOPICS: Step = 1;
const PARTITIONS: Step = 2;
const RECORD_ERROR_COUNT: Step = 3;
const RECORD_ERRORS: Step = 4;

pub fn read<'a>(reply: &mut Decoder<'a>) -> Option<Event<'a>> {
    loop {
        match reply.next_step()? {
            step @ (START | RECORD_ERROR_COUNT) => {
                reply.begin_array();
                reply.go_to(if step == START { TOPICS } else { RECORD_ERRORS });
            }
            TOPICS if reply.next_item() => {
                let name = reply.string();
                reply.begin_array();
                reply.go_to(PARTITIONS);
                return reply.emit(Event::Topic { name });
            }
            TOPICS => {
                let pause = reply.throttle();
                reply.finish();
                return reply.emit(Event::Throttle(pause));
            }
            PARTITIONS if reply.next_item() => {
                let response =
                    PartitionResponse { index: reply.i32(), code: reply.error_code(), base_offset: reply.i64() };
                // log_append_time_ms, and log_start_offset
                reply.skip_bytes(if reply.version() >= WITH_LOG_START { 16 } else { 8 });
                if reply.version() >= WITH_RECORD_ERRORS {
                    reply.go_to(RECORD_ERROR_COUNT);
                }
                return reply.emit(Event::Partition(response));
            }
            PARTITIONS => {
                end_struct(reply);
                reply.go_to(TOPICS);
            }
            _ => {
                let batch_index = reply.next_item().then(|| reply.i32());
                if batch_index.is_none() {
                    reply.go_to(PARTITIONS);
                }
                reply.skip_string(); // The error message of the record, or of the partition.
                end_struct(reply);
                return reply.emit(Event::RecordError { batch_index });
            }
        }
    }
}

/// Only transactions use a flexible version, so other builds need no check.
#[inline(always)]
fn end_struct(reply: &mut Decoder<'_>) {
    if HAS_TRANSACTIONS {
        reply.end_struct();
    }
}
