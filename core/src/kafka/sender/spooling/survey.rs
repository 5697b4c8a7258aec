//! One look at every partition that has records of the spool: where the floor is, and where the reader must go.

use core::mem;

use super::cursor::Cursor;
use super::state::{BASE_LEN, PARTITION_LEN, TOPIC_LEN};
use crate::common::spool::{Journal, Ordinal};
use crate::kafka::accumulator::Batch;
use crate::kafka::client::Client;
use crate::kafka::sender::lane::{Lane, StoredRouting};
use crate::kafka::sender::partition::Partition;
use crate::kafka::sender::pipeline::Pipeline;
use crate::kafka::sender::queues::Queues;
use crate::kafka::sender::topic::{BACKLOG, TopicView};
use crate::{Cause, Instant, LinkState, Timestamp};

pub(super) struct Survey<'a> {
    pub cursor: &'a mut Cursor,
    pub journal: &'a mut Journal,
    pub pipeline: &'a mut Pipeline,
    pub client: &'a mut Client,
    /// The reader has stopped for lack of pages.
    pub lacks_pages: bool,
}

/// What a survey has found so far.
struct Findings {
    floor: Ordinal,
    /// Where the reader must be, so that every lane that can take records gets them.
    scan: Ordinal,
    /// Some batch will free its pages without needing more.
    has_whole_batch: bool,
}

impl Survey<'_> {
    pub fn run(&mut self, queues: &mut Queues) {
        let mut found = Findings { floor: self.cursor.scan, scan: self.cursor.scan, has_whole_batch: false };
        self.cursor.state_len = BASE_LEN;
        let mut next = queues.first_active();
        while let Some(topic) = next {
            self.look_at_topic(&mut queues.topic(topic), &mut found);
            next = queues.next_active(topic);
        }
        // The batches in doubt fitted the pool when they were sent. If they do not now, the pool has been made smaller.
        if self.lacks_pages && !found.has_whole_batch {
            queues.grid.cells_mut().iter_mut().for_each(|partition| self.cursor.stop_rebuilding(partition));
        }
        let cursor = &mut *self.cursor;
        cursor.rewind(found.scan, self.journal, &self.pipeline.intake.shared);
        cursor.repeats_until = cursor.repeats_until.max(found.floor);
        cursor.drops_until = cursor.drops_until.max(found.floor);
        self.journal.set_floor(found.floor, &self.client.context.timer);
    }

    fn look_at_topic(&mut self, topic: &mut TopicView<'_>, found: &mut Findings) {
        let (id, count) = (topic.id(), topic.queue.router.count);
        if (1..topic.queue.placed_for).contains(&self.client.metadata.state(id).count) {
            self.follow_shrink(topic);
        }
        let is_unserved = count == 0 && self.client.metadata.state(id).has_error();
        let is_refused = is_unserved || topic.queue.refusals.is_refused();
        keep_in_step(&mut topic.queue.backlog.lane, self.cursor.scan, self.cursor.frontier);
        let topic_next = topic.queue.backlog.lane.next;

        let (mut slot, mut lanes, mut is_failing) = (topic.next_busy(0), 0, is_unserved);
        while slot != BACKLOG {
            let partition = topic.partition(slot);
            partition.lane.is_failing = is_refused || partition.is_failing(self.client);
            is_failing |= partition.lane.is_failing;
            keep_in_step(&mut partition.lane, self.cursor.scan, topic_next.unwrap_or(self.cursor.frontier));
            self.finish_restoring(partition, count > 0);
            self.free_pages(topic, slot);
            self.look_at_partition(topic.partition(slot), found);
            lanes += 1;
            slot = topic.next_busy(slot + 1);
        }

        let lane = &mut *topic.queue.backlog.lane;
        lane.is_failing = is_failing;
        if let Some(next) = topic_next {
            lane.is_passed_over &= (is_failing || count == 0) && next >= self.cursor.drops_until;
            lane.is_passed_over &= !(is_unserved && self.client.context.config.discards_refused())
                || self.client.metadata.state(id).refusal().is_none();
            found.add(next, (!lane.is_passed_over).then_some(next));
        }
        if lanes > 0 || topic_next.is_some() {
            self.cursor.state_len += TOPIC_LEN + self.client.metadata.name(id).len() as u32 + lanes * PARTITION_LEN;
        }
    }

    /// Hands the batches that were in doubt at the start to `partition`, once they are whole and the cluster is known.
    fn finish_restoring(&mut self, partition: &mut Partition, is_cluster_known: bool) {
        if mem::take(&mut partition.lane.may_repeat) {
            self.cursor.flag_repeats();
        }
        if partition.lane.next.is_none() {
            self.cursor.stop_rebuilding(partition);
        }
        if partition.lane.is_restoring() && partition.lane.rebuilding().is_none() && is_cluster_known {
            match self.journal.has_own_state {
                true => partition.resume_sending(),
                false => self.pipeline.want_state(),
            }
            self.client.context.needs_turn |= self.journal.has_own_state;
        }
    }

    /// Drops the batches of `slot` that a full spool has given up. If the reader lacks pages, takes back those that
    /// the partition cannot use.
    fn free_pages(&mut self, topic: &mut TopicView<'_>, slot: usize) {
        let config = &self.client.context.config;
        let is_dropping = config.drops_oldest() && self.cursor.scan < self.cursor.drops_until;
        while self.client.context.config.drops_oldest()
            && let partition = topic.partition(slot)
            && partition.oldest_batch().is_some_and(|batch| batch.stored_at.ordinal < self.cursor.drops_until)
            && partition.held_by().is_none()
            && let Some(batch) = partition.pop_ended(Some(Cause::Dropped))
        {
            self.pipeline.settle(batch, topic, self.client);
            self.client.context.needs_turn = true;
        }
        let partition = topic.partition(slot);
        let Some(front) = partition.waiting.front().filter(|_| self.lacks_pages) else { return };
        // One record stays, to find out when the partition works again.
        let has_surplus = partition.has_sent() || front.count > 1 || !partition.waiting.has_one();
        let is_in_the_way = partition.lane.is_failing && self.client.link_state() == LinkState::Connected;
        if (is_dropping || is_in_the_way && has_surplus) && !partition.lane.is_restoring() {
            let (ordinal, skip) = front.first_stored();
            *partition.lane = Lane { next: Some(ordinal), skip, is_passed_over: true, ..*partition.lane };
            while let Some(batch) = topic.partition(slot).waiting.pop_front() {
                self.cursor.unload(batch, topic.queue, self.journal, self.pipeline);
            }
        }
    }

    fn look_at_partition(&mut self, partition: &mut Partition, found: &mut Findings) {
        partition.lane.is_passed_over &= partition.has_batches();
        let Some((oldest, _)) = partition.oldest_stored() else { return };
        if oldest <= found.floor
            && let Some(batch) = partition.oldest_batch()
        {
            self.journal.oldest = accepted_at(batch, self.client.context.wall_origin);
        }
        found.add(oldest, partition.lane.next.filter(|_| !partition.lane.is_passed_over));
        found.has_whole_batch |= partition.has_batches() && partition.lane.rebuilding().is_none();
    }

    /// The topic has been made anew with fewer partitions. Once that is certain, its records are read and routed again.
    fn follow_shrink(&mut self, topic: &mut TopicView<'_>) {
        self.client.metadata.outdate(topic.id());
        let state = self.client.metadata.state(topic.id());
        let count = state.count;
        if state.unconfirmed > 0 || topic.slots.iter().any(|partition| partition.sent.summary().out) {
            return;
        }
        for slot in 0..topic.slots.len() {
            if let Some((oldest, _)) = topic.partition(slot).oldest_stored() {
                let lane = &mut *topic.queue.backlog.lane;
                lane.next = Some(lane.next.map_or(oldest, |next| next.min(oldest)));
                lane.is_passed_over = true;
                self.cursor.flag_repeats();
            }
            while let Some(batch) = topic.partition(slot).pop_any() {
                self.cursor.unload(batch, topic.queue, self.journal, self.pipeline);
            }
            let partition = topic.partition(slot);
            self.pipeline.sequencer.release(partition.producer);
            let leader = partition.leader;
            *partition = Partition::new(partition.tp);
            partition.leader = leader;
        }
        *topic.queue.stored_routing = StoredRouting::default();
        topic.queue.placed_for = count;
        self.pipeline.intake.publish_count(topic, count, None, &mut self.client.context);
        self.pipeline.want_state();
        self.client.context.needs_turn = true;
    }
}

impl Findings {
    /// Takes in a lane whose oldest record is at `oldest`, and that `wants` records from there on if it can take any.
    fn add(&mut self, oldest: Ordinal, wants: Option<Ordinal>) {
        self.floor = self.floor.min(oldest);
        self.scan = wants.map_or(self.scan, |wants| wants.min(self.scan));
    }
}

/// A lane that is not passed over has had all its records before `scan`. From `in_step_from` on it needs no cursor.
fn keep_in_step(lane: &mut Lane, scan: Ordinal, in_step_from: Ordinal) {
    if !lane.is_passed_over {
        lane.next = lane.next.map(|next| next.max(scan)).filter(|&next| next < in_step_from);
    }
}

/// When the first record of `batch` was accepted, on the monotonic clock. For an earlier boot its timestamp serves.
fn accepted_at(batch: &Batch, wall_origin: Option<Timestamp>) -> Option<i64> {
    match batch.mark.opened {
        Instant::ORIGIN if batch.has_wall_time() => Some(batch.base_time.wrapping_sub(wall_origin?.0).min(0)),
        opened => Some(opened.as_millis() as i64),
    }
}
