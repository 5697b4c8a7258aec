//! Fetch, versions 4 and 10.

use super::NOT_A_BROKER;
use super::topic_list::{self, BEFORE_TOPICS, Event, OWN_STEPS, PARTITIONS, TOPICS};
use crate::ErrorCode;
use crate::common::codec::Writer;
use crate::common::time::Span;
use crate::kafka::wire::{Api, Decoder, Step};

const KEY: u8 = 1;
pub const V4: Api = Api::classic(KEY, 4);
/// Kafka before 4.0 serves a zstd topic only from this version on.
pub const V10: Api = Api::classic(KEY, 10);

// The first versions that have these fields.
const WITH_LOG_START: u8 = 5;
const WITH_SESSIONS: u8 = 7;
const WITH_LEADER_EPOCH: u8 = 9;

pub struct Request {
    pub api: Api,
    pub max_wait: Span,
    /// The limit for the whole reply, and for each partition.
    pub max_bytes: u32,
    pub read_committed: bool,
}

impl Request {
    /// Writes the fields before the list of topics.
    pub fn write_start(&self, out: &mut Writer<'_>) {
        out.i32(NOT_A_BROKER);
        out.i32(self.max_wait.0 as i32);
        out.i32(1); // min_bytes
        out.i32(self.max_bytes as i32);
        out.i8(self.read_committed.into());
        if self.api.version >= WITH_SESSIONS {
            out.i32(0); // session_id: none
            out.i32(-1); // session_epoch: no session is wanted
        }
    }

    /// Writes the fields after a partition's index.
    pub fn write_partition(&self, out: &mut Writer<'_>, fetch_offset: i64) {
        if self.api.version >= WITH_LEADER_EPOCH {
            out.i32(-1); // current_leader_epoch: unknown
        }
        out.i64(fetch_offset);
        if self.api.version >= WITH_LOG_START {
            out.i64(-1); // log_start_offset: only a follower has one
        }
        out.i32(self.max_bytes as i32);
    }

    /// Writes the fields after the list of topics.
    pub fn write_end(&self, out: &mut Writer<'_>) {
        if self.api.version >= WITH_SESSIONS {
            out.i32(0); // forgotten_topics_data: none
        }
    }
}

/// What a reply says about one partition, in this order.
pub enum Partition {
    Start {
        index: i32,
        code: ErrorCode,
        high_watermark: i64,
        /// It is negative if the broker does not know it.
        last_stable_offset: i64,
    },
    AbortedTransaction {
        producer_id: i64,
        first_offset: i64,
    },
    /// This many bytes of batches follow. The caller must take them with [`Decoder::take_bytes`] before it reads on.
    Records {
        len: u32,
    },
}

const ABORTED_TRANSACTIONS: Step = OWN_STEPS;

pub fn read<'a>(reply: &mut Decoder<'a>) -> Option<Event<'a, Partition>> {
    loop {
        let event = match reply.next_step()? {
            BEFORE_TOPICS if reply.version() >= WITH_SESSIONS => {
                let (code, _session_id) = (reply.error_code(), reply.i32());
                reply.begin_array();
                reply.go_to(TOPICS);
                Event::Status(code)
            }
            PARTITIONS if reply.next_item() => {
                let start = Partition::Start {
                    index: reply.i32(),
                    code: reply.error_code(),
                    high_watermark: reply.i64(),
                    last_stable_offset: reply.i64(),
                };
                if reply.version() >= WITH_LOG_START {
                    let _log_start_offset = reply.i64();
                }
                reply.begin_array();
                reply.go_to(ABORTED_TRANSACTIONS);
                Event::Partition(start)
            }
            ABORTED_TRANSACTIONS if reply.next_item() => {
                Event::Partition(Partition::AbortedTransaction { producer_id: reply.i64(), first_offset: reply.i64() })
            }
            ABORTED_TRANSACTIONS => {
                reply.go_to(PARTITIONS);
                Event::Partition(Partition::Records { len: reply.array_len() })
            }
            step => match topic_list::take_step(reply, step) {
                Some(event) => event,
                None => continue,
            },
        };
        return reply.emit(event);
    }
}
