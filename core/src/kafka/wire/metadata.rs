//! Metadata, version 5.

use super::{Api, Decoder, OpenArray, START, Step, Writer};
use crate::ErrorCode;
use crate::common::linked;

pub const KEY: u8 = 3;
pub const API: Api = Api::classic(KEY, 5);

/// The fewest bytes that one partition takes in a reply.
const MIN_PARTITION_LEN: u32 = 22;

/// As much of a cluster's id as is read. Kafka's have 22 bytes, and Redpanda's 45.
const CLUSTER_ID_LEN: u32 = 64;

/// The body of a request that is being written.
pub struct Request {
    topics: OpenArray,
    count: u32,
}

impl Request {
    pub fn begin(out: &mut Writer<'_>) -> Self {
        Self { topics: API.encoding.begin_array(out), count: 0 }
    }

    /// Adds a topic, and gives `true`, if it fits.
    pub fn add_topic(&mut self, out: &mut Writer<'_>, name: &str) -> bool {
        let fits = out.room() > 2 + name.len();
        if fits {
            API.encoding.string(out, name);
            self.count += 1;
        }
        fits
    }

    pub fn end(self, out: &mut Writer<'_>, allow_auto_topic_creation: bool) {
        self.topics.end(out, self.count);
        out.i8(allow_auto_topic_creation.into());
    }
}

/// Writes the body of a request for one topic or, given none, for all. It creates no topic.
#[cfg(all(feature = "metadata", heap))]
pub fn write_query(out: &mut Writer<'_>, topic: Option<&str>) {
    out.i32(if topic.is_some() { 1 } else { -1 });
    topic.into_iter().for_each(|topic| out.string(topic));
    out.i8(false.into()); // allow_auto_topic_creation
}

/// All brokers come before the first topic.
#[derive(Clone, Copy)]
pub enum Event<'a> {
    Broker {
        id: i32,
        host: &'a [u8],
        port: i32,
    },
    /// The start of the cluster's id, which is empty if it has none. Only a build with a spool reads it.
    Cluster {
        id: &'a [u8],
    },
    /// The topic's partitions follow, in any order. The reply is long enough to hold that many.
    Topic {
        code: ErrorCode,
        name: &'a [u8],
        partitions: u32,
    },
    /// The leader is negative if there is none.
    Partition {
        index: i32,
        leader: i32,
    },
}

const BROKERS: Step = 1;
const CONTROLLER: Step = 2;
const TOPICS: Step = 3;
const PARTITIONS: Step = 4;
const IN_SYNC_REPLICAS: Step = 5;
const OFFLINE_REPLICAS: Step = 6;

pub fn read<'a>(reply: &mut Decoder<'a>) -> Option<Event<'a>> {
    loop {
        match reply.next_step()? {
            step @ (START | CONTROLLER) => {
                let _throttle_or_controller = reply.i32();
                reply.begin_array();
                reply.go_to(if step == START { BROKERS } else { TOPICS });
            }
            BROKERS if reply.next_item() => {
                let broker = Event::Broker { id: reply.i32(), host: reply.string(), port: reply.i32() };
                reply.skip_string(); // rack
                return reply.emit(broker);
            }
            BROKERS if linked::HAS_SPOOL && linked::SPOOL.is_linked() => {
                let id = reply.start_of_string(CLUSTER_ID_LEN);
                reply.go_to(CONTROLLER);
                return reply.emit(Event::Cluster { id });
            }
            BROKERS => {
                reply.skip_string(); // cluster_id
                reply.go_to(CONTROLLER);
            }
            TOPICS if reply.next_item() => {
                let (code, name, _is_internal) = (reply.error_code(), reply.string(), reply.u8());
                let partitions = reply.begin_array();
                // Callers make room for the partitions, so a false count must not reach them.
                if partitions > reply.remaining() / MIN_PARTITION_LEN {
                    reply.reject();
                }
                reply.go_to(PARTITIONS);
                return reply.emit(Event::Topic { code, name, partitions });
            }
            PARTITIONS if reply.next_item() => {
                let _code = reply.error_code();
                let partition = Event::Partition { index: reply.i32(), leader: reply.i32() };
                reply.skip_i32_array(); // replica_nodes
                reply.go_to(IN_SYNC_REPLICAS);
                return reply.emit(partition);
            }
            PARTITIONS => reply.go_to(TOPICS),
            step @ (IN_SYNC_REPLICAS | OFFLINE_REPLICAS) => {
                reply.skip_i32_array();
                reply.go_to(if step == IN_SYNC_REPLICAS { OFFLINE_REPLICAS } else { PARTITIONS });
            }
            _ => reply.finish(),
        }
    }
}
