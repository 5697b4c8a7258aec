//! Routing records again when their topic has been made anew with fewer partitions.

use super::Sender;
use crate::common::pool::Bytes;
use crate::common::storage::Queue;
use crate::kafka::accumulator::{Batch, TopicPartition};
use crate::kafka::partitioner::{self, Route};
use crate::kafka::wire::record::{Prefix, read_field};
use crate::{Config, Record, Timestamp};

/// Without an allocator, a custom partitioner sees this much of a record's key and value when it is asked again.
#[cfg(not(heap))]
const DEVICE_VIEW: usize = 256;

impl Sender {
    /// Once the fall in the topic's count is certain, puts all its unsent records back in the backlog.
    pub(super) fn reroute(&mut self, topic: u16) {
        self.client.topics.outdate(topic);
        let state = self.client.topics.state(topic);
        if state.doubts > 0 {
            return;
        }
        // A batch that may be in a log would be repeated if the fall were only a lagging broker's view.
        let (count, is_certain) = (state.count, self.client.timer.is_past(state.give_up_at));
        let (queue, partitions) = self.topics.row_mut(topic);
        let mut is_ready = true;
        for (index, partition) in (0..).zip(&mut *partitions) {
            is_ready &= partition.sent.withdraw(index >= count, is_certain, &mut self.turn.again);
        }
        if !is_ready {
            return;
        }
        // Batches of all ages are about to mix, and a flush looks only at the front of each partition.
        let oldest = self.flushed;
        let mut backlog = Queue::<Batch>::default();
        for partition in partitions {
            partition.sent.iter_mut().for_each(|batch| batch.mark.backdate(oldest));
            // A lone record may hold the runner's last page. It goes first, and is routed without another.
            let mut goes_first = partition.waiting.front().is_some_and(Batch::is_lone);
            while let Some(mut batch) = partition.waiting.pop_front() {
                batch.misplace(oldest);
                if core::mem::take(&mut goes_first) { backlog.push_front(batch) } else { backlog.push_back(batch) }
            }
        }
        while let Some(mut batch) = queue.backlog.waiting.pop_front() {
            batch.misplace(oldest);
            backlog.push_back(batch);
        }
        queue.backlog.waiting = backlog;
        queue.placed_for = count;
        self.take_count(topic, None);
        self.pull(TopicPartition::unrouted(topic));
    }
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
    let mut scratch = cfg_select! {
        heap => alloc::vec![0; prefix.body_len as usize],
        _ => [0; DEVICE_VIEW],
    };
    let mut room = &mut scratch[..];
    let mut next_field = |bytes: &mut Bytes<'_>| {
        let mut field = read_field(bytes)?;
        Some(field.read(room.split_off_mut(..field.len().min(room.len()))?))
    };
    let (key, value) = (next_field(&mut bytes), next_field(&mut bytes));
    #[cfg(heap)]
    let headers =
        alloc::vec::Vec::from_iter((0..crate::kafka::wire::record::read_varint(&mut bytes)).map_while(|_| {
            Some(crate::Header { name: str::from_utf8(next_field(&mut bytes)?).ok()?, value: next_field(&mut bytes) })
        }));
    #[cfg(not(heap))]
    let headers = [];
    let timestamp = batch.has_wall_time().then(|| Timestamp(prefix.time(batch.base_time)));
    let record = Record { key, value, headers: &headers, timestamp, ..Record::null() };
    partitioner(&record)
}
