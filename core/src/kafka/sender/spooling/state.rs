//! The producer's part of a state: which records above the floor are settled, and which batches are in doubt.
//!
//! All records before the *frontier* are settled, except those of the topics and partitions that the state lists.
//! A batch is stored only as its count. Its records are the next ones of its partition, so a later boot can rebuild it.

use crate::Bytes;
use crate::common::pool::Chain;
use crate::common::spool::{ControlWriter, Ordinal, RunHead, take_number};
use crate::common::storage::{Name, Stack};
use crate::kafka::accumulator::{Batch, BatchState, Doubt};
use crate::kafka::client::Client;
use crate::kafka::config::MAX_IN_FLIGHT;
use crate::kafka::sender::lane::{Lane, StoredRouting};
use crate::kafka::sender::partition::{Partition, within_dedup_window};
use crate::kafka::sender::topic::TopicView;
use crate::kafka::wire::batch::ProducerIdAndEpoch;

const TOPIC: u32 = 1;
const PARTITION: u32 = 2;
const END: u32 = 3;
const FORMER: u32 = 4;

/// The most bytes of a state without its topics, of a topic's entry without its name, and of a partition's entry
/// without batches and with them.
pub(super) const BASE_LEN: u32 = 38;
pub(super) const TOPIC_LEN: u32 = 13;
pub(super) const IDLE_PARTITION_LEN: u32 = 14;
pub(super) const PARTITION_LEN: u32 = IDLE_PARTITION_LEN + 14 + 2 * MAX_IN_FLIGHT as u32;
/// The bytes that come before former entries.
pub(super) const FORMER_LEN: u32 = 5;

type Counts = heapless::Vec<u16, { MAX_IN_FLIGHT as usize }, u8>;

/// What a state says of all topics.
#[derive(Clone, Copy, Default)]
pub(super) struct Summary {
    pub frontier: Ordinal,
    /// Records before this may be at the broker under a numbering that is lost.
    pub repeats_until: Ordinal,
    /// A hash of the id of the cluster that gave out the producer ids, or zero.
    pub cluster: u32,
}

/// One entry of a state.
pub(super) enum Entry {
    /// The partitions that follow are this topic's.
    Topic {
        next: Ordinal,
        routing: StoredRouting,
    },
    Partition {
        index: u16,
        lane: Lane,
        producer: ProducerIdAndEpoch,
        sequence: i32,
        next_offset: u32,
    },
    /// So many bytes of entries follow, which topics had when they lost partitions.
    Former(u32),
    End,
}

impl Summary {
    pub fn write(&self, control: &mut ControlWriter) {
        control.words(&[self.frontier.0, self.repeats_until.0, self.cluster]);
    }

    pub fn read(state: &mut Bytes<'_>) -> Self {
        let mut word = || take_number(state, 4);
        Self { frontier: Ordinal(word()), repeats_until: Ordinal(word()), cluster: word() }
    }
}

/// Takes the next entry off the front of `state`. A topic's name goes to `name`. Gives `None` if there is no entry.
pub(super) fn read_entry(state: &mut Bytes<'_>, name: &mut Name) -> Option<Entry> {
    let tag = take_number(state, 1);
    if tag == TOPIC {
        RunHead::read_name(state, name);
    }
    let mut take = |len| take_number(state, len);
    Some(match tag {
        TOPIC => {
            let next = Ordinal(take(4));
            let (count, first, spread, stay) = (take(2) as u16, take(2) as u16, take(2) as u16, take(1) as u8);
            Entry::Topic { next, routing: StoredRouting { count, first, spread: spread.max(1), stay } }
        }
        PARTITION => {
            let index = take(2) as u16;
            let mut lane = Lane { next: Some(Ordinal(take(4))), skip: take(2) as u16, ..Lane::default() };
            let (next_offset, batches) = (take(4), take(1) as usize);
            let (mut producer, mut sequence) = (ProducerIdAndEpoch::NONE, 0);
            if batches > 0 {
                producer =
                    ProducerIdAndEpoch { id: i64::from(take(4)) | i64::from(take(4)) << 32, epoch: take(2) as i16 };
                sequence = take(4) as i32;
            }
            lane.in_doubt.get_mut(..batches)?.fill_with(|| take(2) as u16);
            Entry::Partition { index, lane, producer, sequence, next_offset }
        }
        FORMER => Entry::Former(take(4)),
        END => Entry::End,
        _ => return None,
    })
}

/// Changes which records are settled in the partition's entry that begins at `start` of `entries`.
pub(super) fn move_partition(entries: &mut Chain, start: usize, next: Ordinal, skip: u16) {
    let mut fields = u64::from(next.0) | u64::from(skip) << 32;
    // They follow the tag and the index.
    for offset in 3..9 {
        entries.byte_mut(start + offset).into_iter().for_each(|byte| *byte = fields as u8);
        fields >>= 8;
    }
}

pub(super) fn write_former(entries: Bytes<'_>, control: &mut ControlWriter) {
    control.number(FORMER, 1);
    control.number(entries.len() as u32, 4);
    control.bytes(entries);
}

pub(super) fn write_end(control: &mut ControlWriter) {
    control.number(END, 1);
}

/// Writes the entries of `topic`, unless all its records before `frontier` are settled.
/// Batches that are about to be sent get their numbering made durable by that. Gives whether any is new.
pub(super) fn write_topic(
    topic: &mut TopicView<'_>,
    frontier: Ordinal,
    control: &mut ControlWriter,
    client: &mut Client,
) -> bool {
    let (next, routing) = (topic.queue.backlog.lane.next, *topic.queue.stored_routing);
    if next.is_none() && !topic.slots.iter().any(Partition::is_busy) {
        return false;
    }
    control.number(TOPIC, 1);
    control.name(client.metadata.name(topic.id()));
    control.number(next.unwrap_or(frontier).0, 4);
    [routing.count, routing.first, routing.spread].into_iter().for_each(|number| control.number(number.into(), 2));
    control.number(routing.stay.into(), 1);
    let batch_limit = if topic.queue.refusals.is_refused() { 0 } else { topic.queue.router.batch_limit };
    let mut has_news = false;
    for partition in &mut *topic.slots {
        let Some((ordinal, skip)) = partition.oldest_stored() else { continue };
        partition.search.note_recording();
        let mut counts = Counts::new();
        let sequence = partition.sent.oldest().map_or(partition.next_sequence, |oldest| oldest.sequence);
        if partition.lane.is_restoring() {
            partition.lane.in_doubt.iter().take_while(|&&count| count > 0).for_each(|&count| _ = counts.push(count));
        } else if partition.sent.oldest().is_none_or(|oldest| oldest.first == 0) {
            partition.sent.iter().for_each(|batch| _ = counts.push(batch.count));
            has_news |= record_waiting(partition, &mut counts, batch_limit, client);
        }
        let producer = partition.producer;
        if producer.is_none() {
            counts.clear();
        }
        control.number(PARTITION, 1);
        control.number(partition.tp.index().into(), 2);
        control.number(ordinal.0, 4);
        control.number(skip.into(), 2);
        control.number(partition.next_offset, 4);
        control.number(counts.len() as u32, 1);
        if !counts.is_empty() {
            control.words(&[producer.id as u32, (producer.id >> 32) as u32]);
            control.number(producer.epoch as u32, 2);
            control.number(sequence as u32, 4);
        }
        counts.iter().for_each(|&count| control.number(count.into(), 2));
    }
    has_news
}

/// Adds the waiting batches that a link could send next to `counts`, which fixes their numbering.
/// Gives whether any is new.
fn record_waiting(partition: &mut Partition, counts: &mut Counts, batch_limit: u32, client: &mut Client) -> bool {
    // A batch that is named here is in doubt after a crash. So only a link that is up gets any.
    let is_enrolled = !partition.producer.is_none() || !client.context.config.is_idempotent();
    let request_limit = client.links.request_limit(partition.leader).filter(|_| is_enrolled && partition.takes_more());
    let (mut named, mut has_news, mut are_all_recent) = (Stack::<Batch>::default(), false, true);
    while counts.len() < client.context.config.max_in_flight.into()
        && let Some(batch) = partition.waiting.front_mut()
    {
        batch.stamp(&client.context.wall_origin);
        are_all_recent &= within_dedup_window(batch, &client.context);
        if matches!(batch.state, BatchState::Routed) {
            let is_sendable = request_limit.is_some_and(|limit| batch.len <= limit.min(batch_limit))
                && !batch.must_split(batch_limit)
                && batch.count <= partition.max_records;
            // A batch that the broker may soon forget goes alone.
            if !is_sendable || !are_all_recent && !counts.is_empty() {
                break;
            }
            batch.freeze();
        }
        if matches!(batch.state, BatchState::Frozen) {
            batch.state = BatchState::Recording;
            has_news = true;
        }
        _ = counts.push(batch.count);
        partition.waiting.pop_front().into_iter().for_each(|batch| named.push(batch));
    }
    while let Some(batch) = named.pop() {
        partition.waiting.push_front(batch);
    }
    has_news
}

/// The state that names the waiting batches of `partition` is durable, so they may be sent.
pub(super) fn note_recorded(partition: &mut Partition) {
    partition.search.note_recorded();
    // `record_waiting` has left them at the front, where they come first here.
    for batch in partition.waiting.items_mut().take(MAX_IN_FLIGHT.into()) {
        if matches!(batch.state, BatchState::Recording) {
            batch.state = BatchState::Recorded;
        }
    }
}

/// Whether `partition` has records that may be at the broker, under a numbering that a state cannot give.
pub(super) fn may_repeat_after_crash(partition: &Partition, client: &Client) -> bool {
    // A batch with no timestamp may have one by the next start, and would then pass for one that the broker remembers.
    let is_flagged = |batch: &Batch| batch.may_repeat || batch.doubt == Doubt::Earlier || !batch.has_wall_time();
    partition.sent.iter().any(|batch| is_flagged(batch) || batch.first > 0)
        || partition.waiting.front().is_some_and(is_flagged)
        || partition.has_batches() && !client.context.config.is_idempotent()
}
