//! Routing records again when their topic has been made anew with fewer partitions.

use super::topic::TopicView;
use crate::common::pool::Bytes;
use crate::common::storage::Queue;
use crate::kafka::accumulator::{Batch, Generation};
use crate::kafka::client::TopicState;
use crate::kafka::context::Context;
use crate::kafka::partitioner::{self, Route};
use crate::kafka::wire::record::{Prefix, read_field};
use crate::{Config, Header, Record, Timestamp};

/// Without an allocator, a custom partitioner sees this much of a record's key and value when it is asked again.
const DEVICE_VIEW: usize = 256;

/// Puts all the unsent records of a topic that has shrunk back in its backlog. Gives `false` if it has to wait for
/// batches that were sent. Every record from before the flush `settled` has its outcome.
pub(super) fn unroute(topic: &mut TopicView<'_>, state: &TopicState, settled: u32, context: &mut Context) -> bool {
    // A batch that may be in a log would be repeated if the fall were only a lagging broker's view.
    let is_certain = context.timer.is_past(state.give_up_at);
    let mut is_ready = true;
    for partition in &mut *topic.slots {
        is_ready &= partition.sent.withdraw(partition.tp.index() >= state.count, is_certain, &mut context.needs_turn);
    }
    if !is_ready {
        return false;
    }

    // Batches of all ages are about to mix, and a flush looks only at the front of each partition.
    let oldest = Generation::new(settled);
    let mut backlog = Queue::<Batch>::default();
    for partition in &mut *topic.slots {
        partition.sent.iter_mut().for_each(|batch| batch.mark.backdate(oldest));
        // A lone record may hold the runner's last page. It goes first, and is routed without another.
        let mut goes_first = partition.waiting.front().is_some_and(Batch::is_lone);
        while let Some(mut batch) = partition.waiting.pop_front() {
            batch.misplace(oldest);
            if core::mem::take(&mut goes_first) { backlog.push_front(batch) } else { backlog.push_back(batch) }
        }
    }
    while let Some(mut batch) = topic.queue.backlog.waiting.pop_front() {
        batch.misplace(oldest);
        backlog.push_back(batch);
    }
    topic.queue.backlog.waiting = backlog;
    true
}

/// The route of the first record of `batch`, which the partitioner has placed once before.
pub(super) fn route_again(batch: &Batch, config: &Config) -> Route {
    match config.own_partitioner() {
        Some(partitioner) => ask_partitioner(batch, partitioner),
        None => batch.first_key().map_or(Route::RoundRobin, partitioner::route_stored_key),
    }
}

fn ask_partitioner(batch: &Batch, partitioner: fn(&Record<'_>) -> Route) -> Route {
    let mut bytes = batch.records();
    let prefix = Prefix::read(&mut bytes);
    let timestamp = batch.has_wall_time().then(|| Timestamp(prefix.time(batch.base_time)));
    let ask = |key: Option<&[u8]>, value: Option<&[u8]>, headers: &[Header<'_>]| {
        partitioner(&Record { key, value, headers, timestamp, ..Record::null() })
    };
    #[cfg(heap)]
    if prefix.body_len as usize > DEVICE_VIEW || crate::common::linked::HEADERS.is_linked() {
        let mut scratch = alloc::vec![0; prefix.body_len as usize];
        let room = &mut &mut scratch[..];
        let (key, value) = (copy_field(&mut bytes, room), copy_field(&mut bytes, room));
        let headers = (0..crate::kafka::wire::record::read_varint(&mut bytes)).map_while(|_| {
            let name = str::from_utf8(copy_field(&mut bytes, room)?).ok()?;
            Some(Header { name, value: copy_field(&mut bytes, room) })
        });
        return ask(key, value, &alloc::vec::Vec::from_iter(headers));
    }
    let room = &mut &mut [0; DEVICE_VIEW][..];
    ask(copy_field(&mut bytes, room), copy_field(&mut bytes, room), &[])
}

/// Copies as much of the next field as fits to the front of `room`, and takes that part off it.
fn copy_field<'a>(bytes: &mut Bytes<'_>, room: &mut &'a mut [u8]) -> Option<&'a [u8]> {
    let mut field = read_field(bytes)?;
    Some(field.read(room.split_off_mut(..field.len().min(room.len()))?))
}
