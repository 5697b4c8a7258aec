//! The step from *open* to *sealed*: taking batches from the accumulator, where callers fill them.
//!
//! The intake also gives the callers what they need to route records themselves.

use super::topic::{BACKLOG, Inquiry, Slot, TopicView};
use crate::Cause;
use crate::common::linked;
use crate::common::storage::Ref;
use crate::kafka::accumulator::{BatchState, Drained, Mark, PartitionBuffer, TopicPartition};
use crate::kafka::client::NO_LEADER;
use crate::kafka::context::Context;
use crate::kafka::shared::{Shared, State};

#[repr(C)]
pub(super) struct Intake {
    pub shared: Ref<Shared>,
    /// An open batch waits for nothing but its linger.
    pub is_lingering: bool,
    /// The number of flushes that the callers have begun.
    pub generation: u32,
    /// Pages that the callers lack. While there are any, no batch lingers.
    pub shortfall: u32,
}

impl Intake {
    pub fn new(shared: Ref<Shared>) -> Self {
        Self { shared, is_lingering: false, generation: 0, shortfall: 0 }
    }

    /// Gives the next partition that callers have changed.
    ///
    /// The flush generation is read in the same hold of the lock. So when this gives `None`, every batch from before
    /// that flush has been given, and the flush cannot count as done too early.
    #[inline(always)]
    pub fn next_changed(&mut self, state: &mut State, context: &mut Context) -> Option<TopicPartition> {
        // The turn has read the transaction's phase already, and a call may have changed it since.
        if context.config.is_transactional() && state.ledger.signal.has_call() {
            context.needs_turn = true;
        }
        context.note_progress(state.ledger.signal.take_reasons());
        context.wall_origin = state.wall_origin;
        self.generation = state.ledger.control.generation;
        self.shortfall = state.accumulator.supply.shortfall();
        state.accumulator.next_changed()
    }

    /// Takes the full batches of `slot` and, if it `seals` it, the open batch too.
    pub fn take(&self, topic: &mut TopicView<'_>, slot: Slot, seals: bool) {
        let tp = topic.buffer_of(slot);
        let drained = self.shared.lock(|state| state.accumulator.take(tp, seals));
        enqueue(topic, slot, drained);
    }

    /// Takes all the batches of `slot`, however little the last one holds.
    pub fn seal(&self, topic: &mut TopicView<'_>, slot: Slot) {
        self.take(topic, slot, true);
    }

    /// Takes all the batches of every slot.
    pub fn seal_all(&self, topic: &mut TopicView<'_>) {
        (0..topic.slots.len()).for_each(|slot| self.seal(topic, slot));
    }

    /// Seals several slots in one hold of the lock.
    pub fn seal_many(&self, topic: &mut TopicView<'_>, slots: &[Slot]) {
        self.shared.lock(|state| {
            for &slot in slots {
                enqueue(topic, slot, state.accumulator.take(topic.buffer_of(slot), true));
            }
        });
    }

    /// Whether an `open` batch of `topic` has lingered for long enough.
    pub fn is_due(&mut self, topic: &TopicView<'_>, open: Mark, context: &mut Context) -> bool {
        let is_short = self.shortfall > 0 || self.shared.has_topics() && topic.queue.is_short;
        // A close counts as a flush.
        let is_urgent = is_short || open.age_in_flushes(self.generation) > 0;
        let is_due = is_urgent || context.timer.is_past_or_arm(open.opened + context.config.linger);
        self.is_lingering |= !is_due;
        is_due
    }

    /// Whether the open batch of `slot` is not due, and its partition still has a batch out. A host's requests then leave
    /// it behind. Under load they follow each other closely, and each would take a few records of every partition.
    #[inline(always)]
    pub fn is_early(&mut self, topic: &TopicView<'_>, slot: Slot, context: &mut Context) -> bool {
        self.shared.limits.tuning.is_host()
            && topic.slots.get(slot).is_some_and(|partition| {
                partition.has_sent() && partition.open.is_some_and(|open| !self.is_due(topic, open, context))
            })
    }

    /// Whether the open batch of `slot` should go on filling. On a far link, a small batch that follows large ones would
    /// take one of its partition's five places for a whole round trip.
    #[inline(always)]
    pub fn keeps_filling(&mut self, topic: &TopicView<'_>, slot: Slot, context: &mut Context) -> bool {
        let Some((&time, partition)) = topic.queue.filling_time.as_ref().zip(topic.slots.get(slot)) else {
            return false;
        };
        let keeps_filling = partition.sent.iter().any(|batch| batch.len >= topic.queue.router.batch_limit / 4)
            && partition.open.is_some_and(|open| {
                open.age_in_flushes(self.generation) == 0 && !context.timer.is_past_or_arm(open.opened + time)
            });
        self.is_lingering |= keeps_filling;
        keeps_filling
    }

    /// Gives callers a buffer for each of the first `count` partitions, and says which of those have a leader.
    /// Gives whether they all have one.
    pub fn publish_partitions(&self, topic: &mut TopicView<'_>, count: u16) -> bool {
        let mut all_have_leaders = true;
        for slot in 0..count.into() {
            let has_leader = topic.partition(slot).leader != NO_LEADER;
            all_have_leaders &= has_leader;
            self.shared.lock(|State { accumulator, .. }| {
                if slot == accumulator.topics.len(topic.id()).into() {
                    accumulator.topics.push_cell(topic.id(), PartitionBuffer::default());
                }
                accumulator.buffer(topic.buffer_of(slot)).has_leader = has_leader;
            });
        }
        all_have_leaders
    }

    /// Has records routed by the `listed` count of partitions. While that is unknown, or has fallen, they wait unrouted.
    pub fn publish_count(&self, topic: &mut TopicView<'_>, listed: u16, refusal: Option<Cause>, context: &mut Context) {
        let queue = &mut *topic.queue;
        let count = if listed < queue.placed_for { 0 } else { listed };
        let start = context.random.below(count.into()) as u16;
        queue.placed_for = queue.placed_for.max(count);
        queue.router.set_count(count, start);
        self.publish_topic(topic, start, refusal, context);

        // Callers now write to other buffers. Emptying the old buffers keeps a newer record from overtaking theirs.
        if count > 0 { self.seal(topic, BACKLOG) } else { self.seal_all(topic) }
    }

    /// Gives callers the count, the batch limit and `refusal`. Keyless records begin at `start` if the count is new.
    pub fn publish_topic(&self, topic: &mut TopicView<'_>, start: u16, refusal: Option<Cause>, context: &mut Context) {
        let (id, queue) = (topic.id(), &mut *topic.queue);
        if linked::INQUIRIES.is_linked() && (queue.router.count > 0 || refusal.is_some()) {
            queue.inquiry = Inquiry::None;
        }
        self.shared.lock(|state| {
            let buffer = state.accumulator.topics.head_mut(id);
            buffer.router.set_count(queue.router.count, start);
            buffer.router.batch_limit = queue.router.batch_limit;
            buffer.refusal = refusal;
        });
        context.note_progress(true);
    }
}

/// Queues what has been taken from the buffer of `slot`.
#[inline(always)]
pub(super) fn enqueue(topic: &mut TopicView<'_>, slot: Slot, drained: Drained) {
    // If the slot has gone to another topic, `partition` gives the backlog, whose open batch must not be forgotten.
    if !linked::TOPICS.is_linked() || slot == BACKLOG || slot < topic.slots.len() {
        topic.partition(slot).open = drained.open;
    }
    topic.queue.is_short = drained.is_short && linked::TOPICS.is_linked();
    if linked::INQUIRIES.is_linked() && drained.inquiry {
        topic.queue.inquiry = Inquiry::New;
    }
    let mut oldest_first = drained.batches.reversed();
    while let Some(mut batch) = oldest_first.pop() {
        batch.state = BatchState::Sealed;
        let mut target = BACKLOG;
        match topic.queue.backlog.waiting.front() {
            _ if !batch.tp.is_routed() => {}
            // Partitions' batches come in any order of age, and a flush looks only at the first of a queue.
            Some(first) => batch.mark.backdate(first.mark.generation),
            None => {
                batch.state = BatchState::Routed;
                target = slot;
            }
        }
        topic.partition(target).waiting.push_back(batch);
    }
}
