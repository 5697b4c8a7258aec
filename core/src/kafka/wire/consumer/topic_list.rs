//! The list of partitions by topic, which Fetch, ListOffsets, OffsetFetch and OffsetCommit and their replies all have.

use crate::ErrorCode;
use crate::common::codec::Writer;
use crate::common::time::Span;
use crate::kafka::wire::{Api, Decoder, Encoding, OpenArray, START, Step, TopicUuid};

/// The most that one more partition adds to a request, apart from its topic's name: a partition of a Fetch, a topic's
/// two lengths, and the fields that end the request.
pub const MAX_ENTRY_LEN: usize = 33 + 6 + 6;

/// A request's list of topics, while it is being written.
pub struct TopicList {
    encoding: Encoding,
    array: OpenArray,
    count: u32,
}

/// One topic's list of partitions, while it is being written.
pub struct PartitionList {
    topic_start: usize,
    array: OpenArray,
    count: u32,
}

impl TopicList {
    pub fn begin(out: &mut Writer<'_>, api: Api) -> Self {
        Self { encoding: api.encoding, array: api.encoding.begin_array(out), count: 0 }
    }

    pub fn begin_topic(&self, out: &mut Writer<'_>, name: &str) -> PartitionList {
        let topic_start = out.len();
        self.encoding.string(out, name);
        PartitionList { topic_start, array: self.encoding.begin_array(out), count: 0 }
    }

    /// As [`Self::begin_topic`], for a version that names topics by their ids.
    pub fn begin_topic_by_uuid(&self, out: &mut Writer<'_>, uuid: TopicUuid) -> PartitionList {
        let topic_start = out.len();
        out.bytes(&uuid.0);
        PartitionList { topic_start, array: self.encoding.begin_array(out), count: 0 }
    }

    /// Whether `partitions` may take one more. A request always takes its first, so that a buffer that is too small is
    /// reported.
    pub fn has_room(&self, out: &Writer<'_>, partitions: &PartitionList) -> bool {
        self.count + partitions.count == 0 || out.room() >= MAX_ENTRY_LEN
    }

    /// Ends a topic, or takes it back if it has no partitions.
    pub fn end_topic(&mut self, out: &mut Writer<'_>, partitions: PartitionList) {
        if partitions.count == 0 {
            out.truncate(partitions.topic_start);
        } else {
            partitions.array.end(out, partitions.count);
            self.encoding.end_struct(out);
            self.count += 1;
        }
    }

    /// Gives whether the list has any partitions.
    pub fn end(self, out: &mut Writer<'_>) -> bool {
        self.array.end(out, self.count);
        self.count > 0
    }
}

impl PartitionList {
    /// Adds a partition. `write_fields` writes what follows the index, and gives `false` to take the partition back.
    pub fn add(&mut self, out: &mut Writer<'_>, index: u16, write_fields: impl FnOnce(&mut Writer<'_>) -> bool) {
        let start = out.len();
        out.i32(index.into());
        if write_fields(out) {
            self.count += 1;
        } else {
            out.truncate(start);
        }
    }
}

/// An event of a reply. Each request has its own type `P`.
pub enum Event<'a, P> {
    /// The pause that the broker asks for.
    Throttle(Span),
    /// The answer for the whole request.
    Status(ErrorCode),
    Topic {
        name: &'a [u8],
    },
    /// A topic, in a version that names topics by their ids.
    TopicUuid(TopicUuid),
    /// What the reply says about a partition of the last topic.
    Partition(P),
}

pub(super) const BEFORE_TOPICS: Step = 1;
pub(super) const TOPICS: Step = 2;
pub(super) const PARTITIONS: Step = 3;
pub(super) const AFTER_TOPICS: Step = 4;
/// The first number that is free for a request's own steps.
pub(super) const OWN_STEPS: Step = 5;

/// Takes a step that these replies have in common. The caller reads the partitions, and emits the event.
pub(super) fn take_step<'a, P>(reply: &mut Decoder<'a>, step: Step) -> Option<Event<'a, P>> {
    match step {
        START => {
            reply.go_to(BEFORE_TOPICS);
            return Some(Event::Throttle(reply.throttle()));
        }
        BEFORE_TOPICS => {
            reply.begin_array();
            reply.go_to(TOPICS);
        }
        TOPICS if reply.next_item() => {
            let name = reply.string();
            reply.begin_array();
            reply.go_to(PARTITIONS);
            return Some(Event::Topic { name });
        }
        TOPICS => reply.go_to(AFTER_TOPICS),
        // The caller has found no more partitions in the topic.
        PARTITIONS => {
            reply.end_struct();
            reply.go_to(TOPICS);
        }
        _ => reply.finish(),
    }
    None
}
