//! Taking up where the last boot has left off.

use super::cursor::Cursor;
use super::state::{Entry, Summary, read_entry};
use crate::common::spool::{Journal, Opened};
use crate::common::storage::TopicString;
use crate::kafka::accumulator::TopicPartition;
use crate::kafka::client::Client;
use crate::kafka::sender::pipeline::Pipeline;
use crate::kafka::sender::queues::Queues;
use crate::kafka::topic_registry;
use crate::{Bytes, Cause, Error};

/// Gives the number of the topic `name`, and makes that topic active.
pub(super) fn open_topic(
    name: &str,
    pipeline: &mut Pipeline,
    queues: &mut Queues,
    client: &mut Client,
) -> Result<u16, Cause> {
    let shared = &*pipeline.intake.shared;
    let opened = topic_registry::open(shared, name).map(|(topic, _shared_name)| {
        shared.lock(|state| state.accumulator.announce(topic));
        topic
    });
    pipeline.collect(queues, client);
    opened.map_err(|error| match error {
        Error::TooSmall { size, needed } => Cause::too_small(size, needed),
        _ => Cause::Closed,
    })
}

/// Sets up the topics and partitions that the state lists. Gives the reader's cursor, and the stored cluster.
pub(super) fn restore(
    opened: &Opened,
    journal: &Journal,
    pipeline: &mut Pipeline,
    queues: &mut Queues,
    client: &mut Client,
) -> (Cursor, u32) {
    let (floor, stored, mut state) = (journal.floor, journal.stored, opened.state());
    let is_blank = state.is_empty();
    let summary = match is_blank {
        true => Summary { frontier: floor, repeats_until: floor, cluster: 0 },
        false => Summary::read(&mut state),
    };
    let within = |ordinal| if floor <= ordinal && ordinal <= stored { ordinal } else { stored };
    let mut cursor = Cursor { scan: floor, drops_until: floor, ..Cursor::default() };
    cursor.frontier = summary.frontier;
    cursor.repeats_until = if opened.is_state_lost { stored } else { within(summary.repeats_until.max(floor)) };
    let is_whole = within(summary.frontier) == summary.frontier
        && (is_blank || restore_entries(state, &mut cursor, pipeline, queues, client).is_some());
    if !is_whole {
        // The state is cut short, or its partitions do not fit this memory. Everything above the floor goes again.
        cursor.repeats_until = cursor.repeats_until.max(within(summary.frontier));
        cursor.frontier = floor;
    }
    (cursor, summary.cluster)
}

fn restore_entries(
    mut state: Bytes<'_>,
    cursor: &mut Cursor,
    pipeline: &mut Pipeline,
    queues: &mut Queues,
    client: &mut Client,
) -> Option<()> {
    let (mut name, mut topic) = (TopicString::new(), None);
    let (floor, frontier) = (cursor.scan, cursor.frontier);
    let is_valid = |ordinal| floor <= ordinal && ordinal <= frontier;
    loop {
        match read_entry(&mut state, &mut name)? {
            Entry::End => return Some(()),
            Entry::Former(len) => {
                let mut writer = cursor.former.begin_adding(&mut pipeline.reserve);
                writer.bytes(state.split_to(len as usize));
                cursor.former.end_adding(writer, frontier, &mut pipeline.reserve).then_some(())?;
            }
            Entry::Topic { next, routing } => {
                (is_valid(next) && topic_registry::is_topic_name(&name) && routing.count < u16::MAX).then_some(())?;
                let id = open_topic(&name, pipeline, queues, client).ok()?;
                pipeline.provide_slots(queues, id, routing.count, client);
                let queue = queues.grid.head_mut(id);
                queue.backlog.lane.next = Some(next);
                queue.placed_for = routing.count;
                *queue.stored_routing = routing;
                topic = Some((id, routing.count));
            }
            Entry::Partition { index, lane, producer, sequence, next_offset } => {
                let (id, _) = topic.filter(|&(_, count)| index < count && lane.next.is_some_and(is_valid))?;
                let tp = TopicPartition::new(id, index);
                if queues.find(tp).is_none() {
                    pipeline.take_slot(queues, tp, client)?;
                }
                queues.find(tp)?.restore(lane, producer, sequence, next_offset);
            }
        }
    }
}
