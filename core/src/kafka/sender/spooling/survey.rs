//! One look at every partition that has records of the spool: where the floor is, and where the reader must go.

use core::mem;

use super::cursor::Cursor;
use super::state::{self, BASE_LEN, IDLE_PARTITION_LEN, PARTITION_LEN, TOPIC_LEN};
use crate::common::spool::{Journal, Ordinal};
use crate::kafka::accumulator::Batch;
use crate::kafka::client::{Client, NO_LEADER};
use crate::kafka::sender::lane::{Health, Lane, StoredRouting};
use crate::kafka::sender::partition::Partition;
use crate::kafka::sender::pipeline::Pipeline;
use crate::kafka::sender::queues::Queues;
use crate::kafka::sender::topic::{BACKLOG, TopicView};
use crate::{Cause, Instant, Timestamp};

pub(super) struct Survey<'a> {
    pub cursor: &'a mut Cursor,
    pub journal: &'a mut Journal,
    pub pipeline: &'a mut Pipeline,
    pub client: &'a mut Client,
    /// The reader has stopped for lack of room.
    pub lacks_room: bool,
}

/// What a survey has found so far.
#[derive(Default)]
struct Findings {
    floor: Ordinal,
    /// Where the reader must be, so that every lane that can take records gets them.
    scan: Ordinal,
    /// Some batch will free its pages without needing more.
    has_whole_batch: bool,
    /// When the record at `floor` was accepted, if a batch has it.
    oldest: Option<i64>,
}

impl Survey<'_> {
    /// Gives whether the pool has batches, and none that can be sent before more of its records are read.
    pub fn run(&mut self, queues: &mut Queues) -> bool {
        let mut found = Findings { floor: self.cursor.scan, scan: self.cursor.scan, ..Findings::default() };
        self.cursor.state_len = BASE_LEN;
        self.cursor.has_batches = false;
        let goes_on = |lane: &Lane| lane.rebuilding().is_some() && lane.health != Health::Waiting;
        self.cursor.rebuilds_alone.take_if(|&mut chosen| !queues.find(chosen).is_some_and(|it| goes_on(&it.lane)));
        let mut next = queues.first_active();
        while let Some(topic) = next {
            self.look_at_topic(&mut queues.topic(topic), &mut found);
            next = queues.next_active(topic);
        }
        count_settled(self.journal, self.pipeline, self.client);
        let cursor = &mut *self.cursor;
        cursor.rewind(found.scan, self.journal, &self.pipeline.intake.shared);
        cursor.repeats_until = cursor.repeats_until.max(found.floor);
        cursor.drops_until = cursor.drops_until.max(found.floor);
        cursor.former.follow_floor(found.floor, &mut self.pipeline.reserve);
        cursor.state_len += cursor.former.state_len();
        if found.oldest.is_some() {
            self.journal.oldest = found.oldest;
        }
        self.journal.set_floor(found.floor, &self.client.context.timer);
        self.cursor.has_batches && !found.has_whole_batch
    }

    fn look_at_topic(&mut self, topic: &mut TopicView<'_>, found: &mut Findings) {
        let (id, count) = (topic.id(), topic.queue.router.count);
        if (1..topic.queue.placed_for).contains(&self.client.metadata.state(id).count) {
            self.follow_shrink(topic);
        }
        let state = self.client.metadata.state(id);
        let (is_unserved, is_refused) = (count == 0 && state.has_error(), state.refusal().is_some());
        // Records that are to be dropped must be read, however their lane is doing.
        let discards = is_refused && self.client.context.config.discards_refused();
        let drops_until = if discards { self.journal.next } else { self.cursor.drops_until };
        keep_in_step(&mut topic.queue.backlog.lane, self.cursor.scan, self.cursor.frontier);
        let topic_next = topic.queue.backlog.lane.next;

        let mut retrying = topic.queue.refusals.is_refused().then_some(false);
        let (mut slot, mut entries_len, mut is_failing) =
            (topic.next_busy(0), 0, is_unserved || self.cursor.rebuilds_alone.is_some());
        while slot != BACKLOG {
            let partition = topic.partition(slot);
            partition.lane.health =
                if is_unserved { Health::Waiting } else { self.health_of(partition, retrying.as_mut()) };
            is_failing |= partition.lane.health != Health::Working;
            if self.cursor.rebuilds_alone.is_some_and(|chosen| chosen != partition.tp) {
                partition.lane.health = Health::Waiting;
            }
            keep_in_step(&mut partition.lane, self.cursor.scan, topic_next.unwrap_or(self.cursor.frontier));
            self.finish_restoring(partition, count > 0);
            self.free_pages(topic, slot);
            let partition = topic.partition(slot);
            self.look_at_partition(partition, drops_until, found);
            let is_idle = !partition.has_batches() && !partition.lane.is_restoring();
            entries_len += if is_idle { IDLE_PARTITION_LEN } else { PARTITION_LEN };
            slot = topic.next_busy(slot + 1);
        }

        let lane = &mut *topic.queue.backlog.lane;
        lane.health = if is_failing { Health::Waiting } else { Health::Working };
        if let Some(next) = topic_next {
            lane.is_passed_over &= (is_failing || count == 0) && next >= drops_until;
            found.add(next, (!lane.is_passed_over).then_some(next));
        }
        if entries_len > 0 || topic_next.is_some() {
            self.cursor.state_len += TOPIC_LEN + self.client.metadata.name(id).len() as u32 + entries_len;
        }
    }

    /// How `partition` is doing. If its topic is refused, `is_retried` says whether another partition keeps trying that.
    fn health_of(&mut self, partition: &Partition, is_retried: Option<&mut bool>) -> Health {
        let (leader, Client { links, context, .. }) = (partition.leader, &mut *self.client);
        if leader == NO_LEADER || is_retried.as_deref() == Some(&true) {
            return Health::Waiting;
        }
        // A partition whose broker has come back must get the chance to send.
        let has_yet_to_try = partition.lane.health == Health::Retrying && !partition.has_sent();
        let has_broker_failed = links.has_failed(leader);
        if has_broker_failed && !has_yet_to_try && links.request_limit(leader).is_none() {
            if !partition.has_batches()
                && self.cursor.rebuilds_alone.is_none()
                && !partition.is_paused(&mut context.timer)
            {
                links.need_broker(leader, context);
            }
            return Health::Waiting;
        }
        let is_refused = is_retried.map(|is_retried| *is_retried = true).is_some();
        if is_refused || has_broker_failed || partition.has_failed() { Health::Retrying } else { Health::Working }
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

    /// Drops the batches of `slot` that a full spool has given up. If the reader lacks room, takes back those that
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
        let Some(oldest) = partition.oldest_batch().filter(|_| self.lacks_room) else { return };
        let is_one_record = oldest.count == 1 && partition.waiting.has_one();
        let is_reachable = self.client.is_reachable();
        let frees_all = is_dropping || is_reachable && partition.lane.health == Health::Waiting;
        let frees_waiting = is_reachable && partition.lane.health == Health::Retrying && !partition.lane.is_restoring();
        let takes_sent = frees_all && partition.prepare_to_unload();
        if !takes_sent && !(frees_all || frees_waiting && (partition.has_sent() || !is_one_record)) {
            return;
        }
        let first = if takes_sent { partition.oldest_batch() } else { partition.waiting.front() };
        let Some((ordinal, skip)) = first.map(Batch::first_stored) else { return };
        *partition.lane = Lane { next: Some(ordinal), skip, is_passed_over: true, ..*partition.lane };
        while let Some(batch) = topic.partition(slot).pop_any(takes_sent) {
            self.cursor.unload(batch, topic.queue, self.journal, self.pipeline);
        }
    }

    fn look_at_partition(&mut self, partition: &mut Partition, drops_until: Ordinal, found: &mut Findings) {
        let Some((oldest, _)) = partition.oldest_stored() else { return };
        let needs_none = partition.lane.health == Health::Waiting && oldest >= drops_until;
        partition.lane.is_passed_over &= needs_none || partition.has_batches() && partition.lane.rebuilding().is_none();
        found.add(oldest, partition.lane.next.filter(|_| !partition.lane.is_passed_over));
        if oldest <= found.floor
            && let Some(batch) = partition.oldest_batch()
        {
            found.oldest = accepted_at(batch, self.client.context.wall_origin);
        }
        if partition.has_batches() {
            found.has_whole_batch |= partition.lane.rebuilding().is_none();
            self.cursor.has_batches = true;
        }
    }

    /// The topic has been made anew with fewer partitions. Once that is certain, the records that are not settled
    /// are read and routed again.
    fn follow_shrink(&mut self, topic: &mut TopicView<'_>) {
        self.client.metadata.outdate(topic.id());
        let state = self.client.metadata.state(topic.id());
        let count = state.count;
        if state.unconfirmed > 0 || topic.slots.iter().any(|partition| partition.sent.summary().out) {
            return;
        }
        for slot in 0..topic.slots.len() {
            let oldest = topic.partition(slot).oldest_stored();
            while let Some(batch) = topic.partition(slot).pop_any(true) {
                self.cursor.unload(batch, topic.queue, self.journal, self.pipeline);
            }
            let partition = topic.partition(slot);
            self.pipeline.sequencer.release(partition.producer);
            let leader = partition.leader;
            *partition = Partition::new(partition.tp);
            partition.leader = leader;
            if let Some((next, skip)) = oldest {
                (partition.lane.next, partition.lane.skip) = (Some(next), skip);
            }
        }
        let Cursor { former, frontier, .. } = &mut *self.cursor;
        let mut writer = former.begin_adding(&mut self.pipeline.reserve);
        state::write_topic(topic, *frontier, &mut writer, self.client);
        former.end_adding(writer, *frontier, &mut self.pipeline.reserve);
        for partition in &mut *topic.slots {
            if let Some(oldest) = mem::take(&mut *partition.lane).next {
                let lane = &mut *topic.queue.backlog.lane;
                lane.next = Some(lane.next.map_or(oldest, |next| next.min(oldest)));
                lane.is_passed_over = true;
                self.cursor.flag_repeats();
            }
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
        if oldest < self.floor {
            (self.floor, self.oldest) = (oldest, None);
        }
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

/// Tells the journal of the records that the pipeline has settled.
pub(super) fn count_settled(journal: &mut Journal, pipeline: &mut Pipeline, client: &Client) {
    let signals = pipeline.signals();
    let settled = mem::take(&mut signals.settled);
    journal.note_settled(settled, settled > 0 && !signals.is_direct, &client.context.timer);
}
