//! Metadata, version 5. A consumer also uses version 10, which is the only flexible one here.

use super::{Api, Decoder, Encoding, NO_EPOCH, OpenArray, START, Step, TopicUuid, Writer};
use crate::ErrorCode;
use crate::common::linked;

pub const KEY: u8 = 3;
pub const API: Api = Api::classic(KEY, 5);

/// The fewest bytes that one partition takes in a reply.
const MIN_PARTITION_LEN: u32 = 22;
const MIN_FLEXIBLE_PARTITION_LEN: u32 = 18;

/// What version 10 adds to a request: a topic's id and tags, and the fields at the end.
const FLEXIBLE_EXTRA_LEN: usize = 16 + 1 + 3;

/// As much of a cluster's id as is read. Kafka's have 22 bytes, and Redpanda's 45.
const CLUSTER_ID_LEN: u32 = 64;

/// The body of a request that is being written.
pub struct Request {
    encoding: Encoding,
    topics: OpenArray,
    count: u32,
}

impl Request {
    pub fn begin(out: &mut Writer<'_>, Api { encoding, .. }: Api) -> Self {
        Self { encoding, topics: encoding.begin_array(out), count: 0 }
    }

    /// Adds a topic, and gives `true`, if it fits.
    pub fn add_topic(&mut self, out: &mut Writer<'_>, name: &str) -> bool {
        let is_flexible = self.encoding.is_flexible();
        let fits = out.room() > 2 + name.len() + if is_flexible { FLEXIBLE_EXTRA_LEN } else { 0 };
        if fits {
            if is_flexible {
                out.bytes(&TopicUuid::NONE.0);
            }
            self.encoding.string(out, name);
            self.encoding.end_struct(out);
            self.count += 1;
        }
        fits
    }

    pub fn end(self, out: &mut Writer<'_>, allow_auto_topic_creation: bool) {
        self.topics.end(out, self.count);
        out.i8(allow_auto_topic_creation.into());
        if self.encoding.is_flexible() {
            out.i16(0); // include_cluster_authorized_operations and include_topic_authorized_operations
            self.encoding.end_struct(out);
        }
    }
}

/// Writes the body of a request for one topic or, given none, for all. It creates no topic.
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
    /// The start of the cluster's id, which is empty if it has none. Only a program that tracks it reads it.
    Cluster {
        id: &'a [u8],
    },
    /// The topic's partitions follow, in any order. The reply is long enough to hold that many.
    Topic {
        code: ErrorCode,
        name: &'a [u8],
        uuid: TopicUuid,
        partitions: u32,
    },
    /// The leader is negative if there is none.
    Partition {
        index: i32,
        leader: i32,
        leader_epoch: i32,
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
                reply.end_struct();
                return reply.emit(broker);
            }
            BROKERS if linked::tracks_cluster() => {
                let id = reply.start_of_string(CLUSTER_ID_LEN);
                reply.go_to(CONTROLLER);
                return reply.emit(Event::Cluster { id });
            }
            BROKERS => {
                reply.skip_string(); // cluster_id
                reply.go_to(CONTROLLER);
            }
            TOPICS if reply.next_item() => {
                let (code, name) = (reply.error_code(), reply.string());
                let uuid = if reply.is_flexible() { reply.uuid() } else { TopicUuid::NONE };
                let (_is_internal, partitions) = (reply.u8(), reply.begin_array());
                let min_len = if reply.is_flexible() { MIN_FLEXIBLE_PARTITION_LEN } else { MIN_PARTITION_LEN };
                // Callers make room for the partitions, so a false count must not reach them.
                if partitions > reply.remaining() / min_len {
                    reply.reject();
                }
                reply.go_to(PARTITIONS);
                return reply.emit(Event::Topic { code, name, uuid, partitions });
            }
            PARTITIONS if reply.next_item() => {
                let (_code, index, leader) = (reply.error_code(), reply.i32(), reply.i32());
                let leader_epoch = if reply.is_flexible() { reply.i32() } else { NO_EPOCH };
                reply.skip_i32_array(); // replica_nodes
                reply.go_to(IN_SYNC_REPLICAS);
                return reply.emit(Event::Partition { index, leader, leader_epoch });
            }
            PARTITIONS => {
                if reply.is_flexible() {
                    let _topic_authorized_operations = reply.i32();
                    reply.end_struct();
                }
                reply.go_to(TOPICS);
            }
            step @ (IN_SYNC_REPLICAS | OFFLINE_REPLICAS) => {
                reply.skip_i32_array();
                if step == OFFLINE_REPLICAS {
                    reply.end_struct();
                }
                reply.go_to(if step == IN_SYNC_REPLICAS { OFFLINE_REPLICAS } else { PARTITIONS });
            }
            _ => reply.finish(),
        }
    }
}

/// What a query keeps of a reply. It has its own parser, so that a device links nothing for replicas.
#[derive(Clone, Copy)]
pub enum Detail<'a> {
    Broker { id: i32, host: &'a [u8], port: i32 },
    Controller { id: i32 },
    Topic { code: ErrorCode, name: &'a [u8], partitions: u32 },
    Partition { index: i32, leader: i32 },
    Replica { id: i32 },
    InSyncReplica { id: i32 },
}

const REPLICAS: Step = 7;

/// Reads the reply to [`write_query`]. A partition's replicas follow it.
pub fn read_details<'a>(reply: &mut Decoder<'a>) -> Option<Detail<'a>> {
    loop {
        match reply.next_step()? {
            START => {
                let (_throttle, _brokers) = (reply.throttle(), reply.begin_array());
                reply.go_to(BROKERS);
            }
            BROKERS if reply.next_item() => {
                let broker = Detail::Broker { id: reply.i32(), host: reply.string(), port: reply.i32() };
                reply.skip_string(); // rack
                return reply.emit(broker);
            }
            BROKERS => {
                reply.skip_string(); // cluster_id
                reply.go_to(CONTROLLER);
            }
            CONTROLLER => {
                let (id, _topics) = (reply.i32(), reply.begin_array());
                reply.go_to(TOPICS);
                return reply.emit(Detail::Controller { id });
            }
            TOPICS if reply.next_item() => {
                let (code, name, _is_internal) = (reply.error_code(), reply.string(), reply.u8());
                let partitions = reply.begin_array();
                if partitions > reply.remaining() / MIN_PARTITION_LEN {
                    reply.reject();
                }
                reply.go_to(PARTITIONS);
                return reply.emit(Detail::Topic { code, name, partitions });
            }
            PARTITIONS if reply.next_item() => {
                let (_code, index, leader) = (reply.error_code(), reply.i32(), reply.i32());
                reply.begin_array();
                reply.go_to(REPLICAS);
                return reply.emit(Detail::Partition { index, leader });
            }
            PARTITIONS => reply.go_to(TOPICS),
            step @ (REPLICAS | IN_SYNC_REPLICAS) if reply.next_item() => {
                let id = reply.i32();
                return reply.emit(if step == REPLICAS {
                    Detail::Replica { id }
                } else {
                    Detail::InSyncReplica { id }
                });
            }
            REPLICAS => {
                reply.begin_array();
                reply.go_to(IN_SYNC_REPLICAS);
            }
            IN_SYNC_REPLICAS => {
                reply.skip_i32_array(); // offline_replicas
                reply.go_to(PARTITIONS);
            }
            _ => reply.finish(),
        }
    }
}
