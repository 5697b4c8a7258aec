//! Fetch, versions 4, 10, 11 and 13.

use super::NOT_A_BROKER;
use super::topic_list::{self, BEFORE_TOPICS, Event, OWN_STEPS, PARTITIONS, TOPICS, TopicList};
use crate::ErrorCode;
use crate::common::codec::Writer;
use crate::common::time::Span;
use crate::kafka::wire::{Api, Decoder, Encoding, NO_EPOCH, Step};

const KEY: u8 = 1;
pub const V4: Api = Api::classic(KEY, 4);
/// Kafka before 4.0 serves a zstd topic only from this version on.
pub const V10: Api = Api::classic(KEY, 10);
/// From this version on a request names a rack, and a follower serves it too.
pub const V11: Api = Api::classic(KEY, 11);
/// This version names topics by their ids. It is the only flexible one here.
pub const V13: Api = Api { key: KEY, version: 13, encoding: Encoding::Flexible };

// The first versions that have these fields.
const WITH_LOG_START: u8 = 5;
pub const WITH_SESSIONS: u8 = 7;
const WITH_LEADER_EPOCH: u8 = 9;

/// A request's place in a fetch session. Within a session, requests and replies list only the partitions that change.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct SessionEpoch {
    pub id: i32,
    /// Zero asks for a new session in place of the one with this id. Each later request counts one up.
    pub epoch: i32,
}

impl SessionEpoch {
    pub const NONE: Self = Self { id: 0, epoch: -1 };
}

pub struct Request<'a> {
    pub api: Api,
    pub max_wait: Span,
    pub min_bytes: u32,
    pub max_bytes: u32,
    pub partition_max_bytes: u32,
    pub read_committed: bool,
    pub session: SessionEpoch,
    pub rack: &'a str,
}

impl Request<'_> {
    /// A request with no session and no rack, whose reply and partitions have the same limit.
    pub fn new(api: Api, max_wait: Span, max_bytes: u32, read_committed: bool) -> Self {
        let (partition_max_bytes, session) = (max_bytes, SessionEpoch::NONE);
        Self { api, max_wait, min_bytes: 1, max_bytes, partition_max_bytes, read_committed, session, rack: "" }
    }

    /// Writes the fields before the list of topics.
    pub fn write_start(&self, out: &mut Writer<'_>) {
        out.i32(NOT_A_BROKER);
        out.i32(self.max_wait.0 as i32);
        out.i32(self.min_bytes as i32);
        out.i32(self.max_bytes as i32);
        out.i8(self.read_committed.into());
        if self.api.version >= WITH_SESSIONS {
            out.i32(self.session.id);
            out.i32(self.session.epoch);
        }
    }

    /// Writes the fields after a partition's index. A broker refuses any `current_leader_epoch` but its own and none.
    pub fn write_partition(&self, out: &mut Writer<'_>, fetch_offset: i64, current_leader_epoch: i32) {
        if self.api.version >= WITH_LEADER_EPOCH {
            out.i32(current_leader_epoch);
        }
        out.i64(fetch_offset);
        if self.api.encoding.is_flexible() {
            out.i32(NO_EPOCH); // last_fetched_epoch: OffsetForLeaderEpoch does its work, on older brokers too
        }
        if self.api.version >= WITH_LOG_START {
            out.i64(-1); // log_start_offset: only a follower has one
        }
        out.i32(self.partition_max_bytes as i32);
        self.api.encoding.end_struct(out);
    }

    /// Writes the fields after the list of topics. `forget` lists the partitions that are to leave the session.
    pub fn write_end(&self, out: &mut Writer<'_>, forget: impl FnOnce(&mut TopicList, &mut Writer<'_>)) {
        if self.api.version >= WITH_SESSIONS {
            let mut forgotten = TopicList::begin(out, self.api);
            forget(&mut forgotten, out);
            forgotten.end(out);
        }
        if self.api.version >= V11.version {
            self.api.encoding.string(out, self.rack);
        }
        self.api.encoding.end_struct(out);
    }
}

/// What a reply says, beyond the events that other replies have too. Those of a partition come in this order.
pub enum Partition {
    /// The id of the session, or zero if the broker keeps none. It comes once, after the reply's status.
    Session {
        id: i32,
    },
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
        /// The follower that the leader wants the partition fetched from, unless this is negative.
        preferred_replica: i32,
    },
}

const ABORTED_TRANSACTIONS: Step = OWN_STEPS;
const AFTER_RECORDS: Step = OWN_STEPS + 1;
const SESSION: Step = OWN_STEPS + 2;

pub fn read<'a>(reply: &mut Decoder<'a>) -> Option<Event<'a, Partition>> {
    loop {
        let event = match reply.next_step()? {
            BEFORE_TOPICS if reply.version() >= WITH_SESSIONS => {
                reply.go_to(SESSION);
                Event::Status(reply.error_code())
            }
            SESSION => {
                let id = reply.i32();
                reply.begin_array();
                reply.go_to(TOPICS);
                Event::Partition(Partition::Session { id })
            }
            TOPICS if reply.is_flexible() => {
                if !reply.next_item() {
                    reply.finish();
                    continue;
                }
                let uuid = reply.uuid();
                reply.begin_array();
                reply.go_to(PARTITIONS);
                Event::TopicUuid(uuid)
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
                let aborted = Partition::AbortedTransaction { producer_id: reply.i64(), first_offset: reply.i64() };
                reply.end_struct();
                Event::Partition(aborted)
            }
            ABORTED_TRANSACTIONS => {
                let preferred_replica = if reply.version() >= V11.version { reply.i32() } else { -1 };
                reply.go_to(AFTER_RECORDS);
                Event::Partition(Partition::Records { len: reply.array_len(), preferred_replica })
            }
            AFTER_RECORDS => {
                reply.end_struct();
                reply.go_to(PARTITIONS);
                continue;
            }
            step => match topic_list::take_step(reply, step) {
                Some(event) => event,
                None => continue,
            },
        };
        return reply.emit(event);
    }
}
