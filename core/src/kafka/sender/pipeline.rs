//! The steps that a batch goes through, in order.
//!
//! ```text
//! Open --intake--> Sealed --routing--> Routed --freeze--> Frozen --sequencer--> Numbered --request--> InFlight
//!                                        ^                                         ^                      |
//!                                        |                                         +------ resend --------+
//!                                        +----- the partition restarts <----- Rejected <-----response-----+
//!                                                    settled <--outcomes-- Delivered or Failed <----------+
//! ```
//!
//! The states are those of [`BatchState`](crate::kafka::accumulator::BatchState), and each step has a module. This file
//! takes batches as far as a request. `resolve.rs` does what each turn must do for the batches that wait.

use super::encoder::Encoder;
use super::flushes::Flushes;
use super::intake::{Intake, enqueue};
use super::lane::SpoolSignals;
use super::outcomes::Outcomes;
use super::partition::{NextBatch, Partition};
use super::queues::Queues;
use super::request::ProduceWrite;
use super::reserve::Reserve;
use super::room::RoomWakeups;
use super::routing::{Routing, Stop};
use super::searcher::Searcher;
use super::sequencer::Sequencer;
use super::slots::SlotAllocator;
use super::split::Split;
use super::topic::{BACKLOG, Slot, TopicQueue, TopicView};
use super::transaction::TransactionManager;
use crate::Timestamp;
use crate::common::linked;
use crate::common::pool::Pool;
use crate::common::spool::IfSpooled;
use crate::common::storage::{Item, Ref};
use crate::common::tuning::MAX_PARTITIONS_AT_ONCE;
use crate::kafka::accumulator::{Batch, BatchState, TopicPartition};
use crate::kafka::client::Client;
use crate::kafka::context::Context;
use crate::kafka::shared::{Shared, State};

#[repr(C)]
pub(super) struct Pipeline {
    pub intake: Intake,
    pub slots: SlotAllocator,
    pub reserve: Reserve,
    pub encoder: Encoder,
    pub sequencer: Sequencer,
    pub outcomes: Outcomes,
    pub flushes: Flushes,
    pub room: RoomWakeups,
    pub searcher: Searcher,
    pub transaction: TransactionManager,
    pub spool: IfSpooled<SpoolSignals>,
}

impl Pipeline {
    pub fn new(shared: Ref<Shared>, reserve: Pool) -> Self {
        Self {
            reserve: Reserve::new(shared.clone(), reserve),
            searcher: Searcher::new(&shared),
            transaction: TransactionManager::new(&shared),
            intake: Intake::new(shared),
            slots: SlotAllocator::default(),
            encoder: Encoder::default(),
            sequencer: Sequencer::NEW,
            outcomes: Outcomes::default(),
            flushes: Flushes::default(),
            room: RoomWakeups::default(),
            spool: IfSpooled::default(),
        }
    }

    /// Begins a turn. Takes in new topics, and the batches that callers have filled.
    pub fn collect(&mut self, queues: &mut Queues, client: &mut Client) {
        self.intake.is_lingering = false;
        self.sequencer.begin_turn();
        let shared = self.intake.shared.clone();
        if shared.limits.tuning.is_host() {
            // Getting the lock from a busy caller costs as much as dozens of sends.
            let mut take_next = |state: &mut State| {
                let tp = self.next_changed(state, queues, client)?;
                enqueue(&mut queues.topic(tp.topic()), tp.index().into(), state.accumulator.take(tp, false));
                Some(())
            };
            let mut wants_smaller_pages = false;
            while shared.lock(|state| {
                wants_smaller_pages = state.accumulator.wants_smaller_pages();
                (0..MAX_PARTITIONS_AT_ONCE).all(|_| take_next(state).is_some())
            }) {}
            if wants_smaller_pages {
                self.reserve.halve_pages(queues);
                client.context.note_progress(true);
                // The next turn asks whether half is small enough.
                client.context.needs_turn = true;
            }
        } else {
            while let Some(tp) = shared.lock(|state| self.next_changed(state, queues, client)) {
                self.intake.take(&mut queues.topic(tp.topic()), tp.index().into(), false);
            }
        }
        if let Some(Timestamp(wall)) = shared.wall_clock() {
            client.context.wall_origin = Some(Timestamp(wall - client.now().as_millis() as i64));
        }
    }

    /// Gives a partition that callers have changed, or the backlog of a topic that is new. Its topic becomes active.
    #[inline(always)]
    fn next_changed(&mut self, state: &mut State, queues: &mut Queues, client: &mut Client) -> Option<TopicPartition> {
        let known = queues.grid.rows().end;
        let tp = match known < state.accumulator.topics.rows().end {
            true => TopicPartition::unrouted(known),
            false => self.intake.next_changed(state, &mut client.context)?,
        };
        let topic = tp.topic();
        let is_renamed = state.accumulator.note_seen(topic);
        if topic == known || is_renamed {
            let name = state.topic_name(topic);
            let batch_limit = self.intake.shared.limits.batch.get().min(self.encoder.compressor.batch_limit(name));
            if is_renamed && topic < known {
                client.metadata.replace(topic, name);
                self.forget(&mut queues.topic(topic), batch_limit);
            } else {
                client.metadata.add(name);
                queues.grid.push_row(TopicQueue::new(topic, batch_limit));
            }
        }
        if !queues.is_active(topic) {
            client.metadata.state(topic).forget_unread_refusal();
        }
        queues.activate(topic);
        Some(tp)
    }

    /// Clears all that is known of an idle topic, because its number now stands for another topic.
    fn forget(&mut self, topic: &mut TopicView<'_>, batch_limit: u32) {
        *topic.queue = TopicQueue::new(topic.id(), batch_limit);
        for partition in &mut *topic.slots {
            self.sequencer.release(partition.producer);
            *partition = Partition::new(partition.tp);
        }
    }

    /// Gives `topic` slots for its `count` partitions. If there are too few, the runner routes all records from now on.
    pub fn provide_slots(&mut self, queues: &mut Queues, topic: u16, count: u16, client: &mut Client) {
        if self.slots.provide(queues, topic, count, &mut client.context.random) {
            self.intake.shared.lock(|state| state.accumulator.defers_routing = true);
            self.transaction.note_slots_shared();
            // The records that callers have routed must not be overtaken by those that they leave unrouted.
            for topic in if linked::TOPICS.is_linked() { queues.grid.rows() } else { 0..1 } {
                self.intake.seal_all(&mut queues.topic(topic));
            }
        }
    }

    /// Routes as much of the backlog of `topic` as there are slots and pages for.
    pub fn route(&mut self, queues: &mut Queues, id: u16, client: &mut Client) {
        let was_claimed = self.slots.is_claimed();
        let mut acquired = None;
        while let Some(allowance) = self.slots.allowance(queues, id) {
            let topic = &mut queues.topic(id);
            let context = &mut client.context;
            match (Routing { topic, reserve: &mut self.reserve, context, allowance, acquired: acquired.take() }).run() {
                Stop::Done => break,
                Stop::Failed(batch) => self.settle(batch, topic, client),
                Stop::NeedsSlot(index) => {
                    let Some(()) = self.take_slot(queues, TopicPartition::new(id, index), client) else { break };
                    acquired = Some(index);
                }
            }
        }
        // Other topics may have yielded to this one earlier in the turn.
        client.context.needs_turn |= was_claimed && !self.slots.is_claimed();
    }

    /// Gives `tp` a slot that holds no records, if there is one.
    pub fn take_slot(&mut self, queues: &mut Queues, tp: TopicPartition, client: &mut Client) -> Option<()> {
        let config = &*client.context.config;
        let Some(old) = self.slots.reassign(queues, tp, config) else {
            self.transaction.note_slots_full(queues.grid.cells_mut().len());
            return None;
        };
        if !config.is_transactional() {
            self.sequencer.release(old);
        }
        client.metadata.skip_back_off(tp.topic(), client.now());
        Some(())
    }

    /// What the pipeline and the spooler tell each other. There must be a spool.
    pub fn signals(&mut self) -> &mut SpoolSignals {
        let Some(signals) = self.spool.get_mut() else { unreachable!() };
        signals
    }

    /// Has the spool write a state as soon as it can.
    pub fn want_state(&mut self) {
        self.signals().wants_state = true;
    }

    /// Whether the oldest waiting batch of `partition` may get its sequence number. With a spool, a durable state must
    /// name the batch first, and this asks for one.
    #[inline(always)]
    fn may_number(&mut self, partition: &mut Partition, context: &mut Context) -> bool {
        let Some(spool) = self.spool.get_mut().filter(|spool| !spool.is_direct) else { return true };
        let may_grow = spool.is_filling && partition.waiting.has_one();
        let Some(batch) = partition.waiting.front_mut() else { return false };
        if matches!(batch.state, BatchState::Routed) && !(may_grow && batch.is_open()) {
            batch.freeze();
            spool.wants_state = true;
            context.needs_turn = true;
        }
        matches!(batch.state, BatchState::Recorded)
    }

    /// Adds a batch from each partition of `topic` that the write's broker leads, starting at the slot `first`.
    pub fn send_topic(
        &mut self,
        topic: &mut TopicView<'_>,
        first: Slot,
        write: &mut ProduceWrite<'_, '_>,
        client: &mut Client,
    ) {
        let entry = write.begin_topic(client.metadata.name(topic.id()));
        let count = topic.slots.len();
        for step in 0..count {
            let slot = (first + step) % count;
            let partition = topic.partition(slot);
            if !write.is_request_full
                && partition.leader == write.broker
                && partition.is_busy()
                && self.transaction.admits(partition)
            {
                self.send_batch(topic, slot, write, client);
            }
        }
        write.end_topic(entry);
    }

    /// Takes the next batch of `slot` through the steps that it has left, as far as the request.
    #[inline(never)]
    fn send_batch(
        &mut self,
        topic: &mut TopicView<'_>,
        slot: Slot,
        write: &mut ProduceWrite<'_, '_>,
        client: &mut Client,
    ) -> Option<()> {
        let mut next = self.next_batch(topic, slot, &mut client.context);
        if next == NextBatch::Open && write.takes_open {
            self.seal_for_request(topic, slot, &mut client.context);
            next = self.next_batch(topic, slot, &mut client.context);
        }
        next = topic.fit(slot, next, write.request_limit, &mut self.reserve, &mut client.context);
        if next == NextBatch::Piece {
            self.split(topic, slot, write.request_limit, client)?;
            // The piece may be older than the broker's dedup window, and must then wait for the batches in flight.
            next = self.next_batch(topic, slot, &mut client.context);
        }
        // The batch may have records that were sent after a call of `provision`, which must not go to the old brokers.
        if self.intake.shared.has_next_profile.is_set() {
            return None;
        }
        if next == NextBatch::New && !self.may_number(topic.partition(slot), &mut client.context) {
            return None;
        }
        write.has_room(topic.partition(slot).batch(next)?.len, &self.encoder, client).then_some(())?;
        topic.queue.refusals.note_attempt(&mut client.context);

        let partition = topic.partition(slot);
        if next == NextBatch::New {
            let mut batch = partition.waiting.pop_front()?;
            batch.freeze();
            self.sequencer.number(partition, batch);
        }
        write.add_batch(partition, &mut self.encoder, &self.intake.shared)
    }

    pub fn next_batch(&mut self, topic: &mut TopicView<'_>, slot: Slot, context: &mut Context) -> NextBatch {
        if topic.slots.get(slot).is_some_and(|partition| self.searcher.holds(partition, context)) {
            return NextBatch::Nothing;
        }
        match topic.next_batch(slot, &self.sequencer, &mut self.reserve, context) {
            NextBatch::Open if self.intake.keeps_filling(topic, slot, context) => NextBatch::Nothing,
            NextBatch::Open if self.intake.is_early(topic, slot, context) => NextBatch::Nothing,
            next => next,
        }
    }

    /// Seals the open batch of `first`. A host also seals those of the slots just after it that go to the same broker.
    fn seal_for_request(&mut self, topic: &mut TopicView<'_>, first: Slot, context: &mut Context) {
        // The sealed batch may not be sendable yet. Another turn then frees the link for other brokers.
        context.needs_turn = true;
        if !self.intake.shared.limits.tuning.is_host() {
            return self.intake.seal(topic, first);
        }
        let leader = topic.partition(first).leader;
        let mut open = heapless::Vec::<_, MAX_PARTITIONS_AT_ONCE>::new();
        for slot in (first..topic.slots.len()).take(MAX_PARTITIONS_AT_ONCE) {
            let partition = topic.partition(slot);
            if partition.leader == leader
                && partition.is_busy()
                && self.next_batch(topic, slot, context) == NextBatch::Open
            {
                _ = open.push(slot);
            }
        }
        self.intake.seal_many(topic, &open);
    }

    /// Splits a piece of at most `max_len` bytes off the oldest waiting batch of `slot`. Bad records fail on the way.
    fn split(&mut self, topic: &mut TopicView<'_>, slot: Slot, max_len: u32, client: &mut Client) -> Option<()> {
        if self.spool.is_some() {
            topic.partition(slot).forget_recorded();
        }
        let mut split = Split::begin(topic, slot, max_len)?;
        while let Some(bad) = split.run(topic, &mut self.reserve) {
            self.settle(bad, topic, client);
            client.context.needs_turn = true;
        }
        split.end(topic, slot, &mut self.reserve)
    }

    /// Gives each record of `batch` its outcome, and frees the batch. Every record ends here.
    pub fn settle(&mut self, mut batch: Item<Batch>, topic: &mut TopicView<'_>, client: &mut Client) {
        let shared = &*self.intake.shared;
        self.transaction.note_settled(&batch);
        self.outcomes.report(&mut batch, shared, client);
        let context = &mut client.context;
        if let Some(spool) = self.spool.get_mut() {
            spool.settled += u32::from(batch.count);
        }
        if matches!(batch.state, BatchState::Delivered(_)) {
            topic.partition(BACKLOG).refused_in = None;
            if topic.queue.refusals.note_accepted() {
                self.intake.publish_topic(topic, 0, None, context);
            }
        }
        // A backlog may have been waiting for this batch's pages, or for its slot.
        context.needs_turn |= topic.has_backlog() || linked::TOPICS.is_linked() && self.slots.is_shared;
        self.reserve.recycle(batch, topic.queue);
        self.room.note_freed(shared, context);
    }
}
