//! Fetch, ListOffsets, OffsetFetch and OffsetCommit, whose requests and replies all list partitions by topic.

use super::{Api, Reader, Writer};
use crate::ErrorCode;
use crate::common::time::Span;

pub const FETCH: Api = Api::classic(1, 4);
/// Kafka before 4.0 serves a zstd topic only from this version on.
pub const ZSTD_FETCH: Api = Api::classic(1, 10);
pub const LIST_OFFSETS: Api = Api::classic(2, 2);
pub const OFFSET_COMMIT: Api = Api::classic(8, 3);
pub const OFFSET_FETCH: Api = Api::classic(9, 3);

/// The times that ListOffsets takes for the two ends of a log.
pub const EARLIEST: i64 = -2;
pub const LATEST: i64 = -1;

/// The most that one more partition adds to a request, with its topic but for the name, and the request's end.
pub const MAX_ENTRY_LEN: usize = 28 + 6 + 4;

const NOT_A_BROKER: i32 = -1;

/// What a commit's metadata starts with, when it holds the topic's original count of partitions in five digits.
const ORIGINAL_COUNT: &[u8] = b"partitions=";
const ORIGINAL_COUNT_LEN: usize = ORIGINAL_COUNT.len() + 5;

/// Starts a topic, and gives the place of its count of partitions.
pub fn write_topic(out: &mut Writer<'_>, name: &str) -> usize {
    out.string(name);
    out.later_i32()
}

pub fn write_fetch_start(out: &mut Writer<'_>, api: Api, wait: Span, max_bytes: u32, read_committed: bool) {
    out.i32(NOT_A_BROKER);
    out.i32(wait.0 as i32);
    out.i32(1); // Answer as soon as there is anything.
    out.i32(max_bytes as i32);
    out.bytes(&[read_committed.into()]);
    if api == ZSTD_FETCH {
        out.i32(0); // No session,
        out.i32(-1); // and none is wanted.
    }
}

pub fn write_fetch_partition(out: &mut Writer<'_>, api: Api, offset: i64, max_bytes: u32) {
    if api == ZSTD_FETCH {
        out.i32(-1); // The leader's epoch is not known.
    }
    out.i64(offset);
    if api == ZSTD_FETCH {
        out.i64(-1); // Only a follower has a log start.
    }
    out.i32(max_bytes as i32);
}

pub fn write_fetch_end(out: &mut Writer<'_>, api: Api) {
    if api == ZSTD_FETCH {
        out.i32(0); // No topics leave the session.
    }
}

pub fn write_list_offsets_start(out: &mut Writer<'_>, read_committed: bool) {
    out.i32(NOT_A_BROKER);
    out.bytes(&[read_committed.into()]);
}

pub fn write_commit_start(out: &mut Writer<'_>, group: &str, generation: i32, member: &str) {
    out.string(group);
    out.i32(generation);
    out.string(member);
    out.i64(-1); // Keep the offsets as long as the broker sees fit.
}

pub fn write_commit_partition(out: &mut Writer<'_>, offset: i64, original_count: Option<u16>) {
    out.i64(offset);
    let Some(count) = original_count else { return out.string("") };
    out.i16(ORIGINAL_COUNT_LEN as i16);
    out.bytes(ORIGINAL_COUNT);
    out.bytes(&[10_000, 1000, 100, 10, 1].map(|unit| b'0' + (count / unit % 10) as u8));
}

fn read_original_count(metadata: &[u8]) -> Option<u16> {
    metadata
        .strip_prefix(ORIGINAL_COUNT)?
        .iter()
        .try_fold(0u16, |count, &digit| count.checked_mul(10)?.checked_add(char::from(digit).to_digit(10)? as u16))
}

pub enum Event<'a> {
    Throttle(Span),
    /// The answer for the whole request.
    Status(ErrorCode),
    Topic(&'a [u8]),
    /// The answer for one partition of the last topic. For a fetch, the offset is where the log ends.
    Partition {
        index: i32,
        code: ErrorCode,
        offset: i64,
    },
    /// A commit says that the last topic had so many partitions when its group began to read it.
    OriginalCount(u16),
    /// A transaction of the last partition that was aborted.
    Aborted {
        producer: i64,
        first_offset: i64,
    },
    /// So many bytes of the last partition's batches follow. The caller reads them itself.
    Records(u32),
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Next {
    Throttle,
    Session,
    Topics,
    Entry,
    Aborted(u32),
    CommittedCode { index: i32, offset: i64 },
    Done,
}

#[derive(Clone, Copy)]
pub struct Parser {
    api: Api,
    read_committed: bool,
    next: Next,
    topics_left: u32,
    partitions_left: u32,
}

impl Parser {
    pub fn new(api: Api, read_committed: bool) -> Self {
        Self { api, read_committed, next: Next::Throttle, topics_left: 0, partitions_left: 0 }
    }

    /// Takes one step, which may have no event to show. Nothing changes unless all of its fields have arrived.
    pub fn step<'a>(&mut self, reader: &mut Reader<'a>) -> Option<Option<Event<'a>>> {
        let (event, next) = match self.next {
            Next::Throttle => {
                let next = if self.api == ZSTD_FETCH { Next::Session } else { Next::Topics };
                (Some(Event::Throttle(Span(reader.count()?))), next)
            }
            Next::Session => {
                let (code, _session) = (ErrorCode(reader.i16()?), reader.i32()?);
                (Some(Event::Status(code)), Next::Topics)
            }
            Next::Topics => {
                self.topics_left = reader.count()?;
                (None, Next::Entry)
            }
            Next::Entry if self.partitions_left > 0 => {
                let step = self.partition(reader)?;
                self.partitions_left -= 1;
                step
            }
            Next::Entry if self.topics_left > 0 => {
                let name = reader.string()?;
                self.partitions_left = reader.count()?;
                self.topics_left -= 1;
                (Some(Event::Topic(name)), Next::Entry)
            }
            Next::Entry if self.api == OFFSET_FETCH => (Some(Event::Status(ErrorCode(reader.i16()?))), Next::Done),
            Next::Entry | Next::Done => (None, Next::Done),
            Next::Aborted(0) => (Some(Event::Records(reader.count()?)), Next::Entry),
            Next::Aborted(left) => {
                (Some(Event::Aborted { producer: reader.i64()?, first_offset: reader.i64()? }), Next::Aborted(left - 1))
            }
            Next::CommittedCode { index, offset } => {
                (Some(Event::Partition { index, code: ErrorCode(reader.i16()?), offset }), Next::Entry)
            }
        };
        self.next = next;
        Some(event)
    }

    pub fn is_done(&self) -> bool {
        self.next == Next::Done
    }

    fn partition<'a>(&self, reader: &mut Reader<'a>) -> Option<(Option<Event<'a>>, Next)> {
        let index = reader.i32()?;
        if self.api == OFFSET_FETCH {
            let offset = reader.i64()?;
            // Another client's metadata may be longer than the buffer.
            let original_count = if reader.at_hand().starts_with(&(ORIGINAL_COUNT_LEN as i16).to_be_bytes()) {
                read_original_count(reader.string()?)
            } else {
                reader.skip_string()?;
                None
            };
            return Some((original_count.map(Event::OriginalCount), Next::CommittedCode { index, offset }));
        }
        let code = ErrorCode(reader.i16()?);
        let (offset, next) = match self.api {
            OFFSET_COMMIT => (-1, Next::Entry),
            LIST_OFFSETS => {
                let _timestamp = reader.i64()?;
                (reader.i64()?, Next::Entry)
            }
            _ => {
                let (high_watermark, last_stable) = (reader.i64()?, reader.i64()?);
                if self.api == ZSTD_FETCH {
                    let _log_start = reader.i64()?;
                }
                let end = if self.read_committed && last_stable >= 0 { last_stable } else { high_watermark };
                (end, Next::Aborted(reader.count()?))
            }
        };
        Some((Some(Event::Partition { index, code, offset }), next))
    }
}
