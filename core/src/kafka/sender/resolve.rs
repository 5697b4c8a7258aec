//! One topic's part of a turn: take in its metadata, route its backlog, settle the batches that have an outcome or
//! must be given up, and tell the client which brokers are needed.

use core::mem;

use super::partition::{NextBatch, Partition, Recovery};
use super::pipeline::Pipeline;
use super::queues::Queues;
use super::rerouting::unroute;
use super::topic::{BACKLOG, Inquiry, Slot, TopicView};
use crate::common::linked;
use crate::common::time::Span;
use crate::kafka::accumulator::Mark;
use crate::kafka::client::{Client, NO_LEADER, Purpose, Refusal};
use crate::kafka::context::Context;
use crate::{Cause, ErrorCode};

impl Pipeline {
    /// Gives whether the topic still has records. `of_client` is a refusal that is about no topic, or the close.
    pub fn poll_topic(
        &mut self,
        queues: &mut Queues,
        id: u16,
        of_client: Option<Refusal>,
        client: &mut Client,
    ) -> bool {
        let of_metadata = self.take_metadata(queues, id, client);
        let topic = &mut queues.topic(id);
        let of_topic = of_metadata.or(topic.queue.refusals.take_unreported());
        let refusal = of_topic.map(Refusal::general).or(of_client);
        if let Some(cause) = refusal.and_then(Refusal::general_cause) {
            self.intake.publish_topic(topic, 0, Some(cause), &mut client.context);
        }
        let is_spooled = self.spool.is_some();
        if let Some(spool) = self.spool.get_mut().filter(|_| of_topic.is_some()) {
            spool.refused_topic = Some(id);
        }
        let fail_with = match of_client {
            Some(Refusal { cause: Cause::Closed, .. }) => Some(Cause::Closed),
            // One start with a wrong login must not empty a spool.
            Some(_) if is_spooled && of_topic.is_none() => None,
            _ if client.context.config.discards_refused() => self.discard_cause(topic, refusal, client),
            _ => None,
        };
        if fail_with.is_none() && !is_spooled {
            if (1..topic.queue.placed_for).contains(&client.metadata.state(id).count) {
                self.shrink_topic(topic, client);
            }
            self.route(queues, id, client);
        }

        let topic = &mut queues.topic(id);
        let (mut slot, mut is_busy) = (0, false);
        loop {
            slot = topic.next_busy(slot);
            self.resolve(topic, slot, fail_with, client);
            if let Some(refusal) = refusal {
                self.flushes.refuse(topic, slot, refusal, &self.intake, client);
            }
            is_busy |= self.poll_partition(topic, slot, client);
            if slot == BACKLOG {
                break;
            }
            slot += 1;
        }
        if is_busy || linked::INQUIRIES.is_linked() && topic.queue.inquiry != Inquiry::None {
            client.need_topic(id, Purpose::Writing);
        }
        is_busy
    }

    /// Passes on to the callers what Metadata has said of the topic since the last turn. Gives any refusal in that.
    fn take_metadata(&mut self, queues: &mut Queues, id: u16, client: &mut Client) -> Option<Cause> {
        let state = client.metadata.state(id);
        let (is_answered, count, refusal) = (mem::take(&mut state.is_answered), state.count, state.refusal());
        if linked::INQUIRIES.is_linked() && queues.grid.head_mut(id).inquiry == Inquiry::New {
            queues.grid.head_mut(id).inquiry = Inquiry::Asked;
            client.metadata.outdate(id);
        }
        if !is_answered {
            return None;
        }
        // The topic was given no slots if it was idle when the reply came.
        if linked::TOPICS.is_linked() {
            self.provide_slots(queues, id, count, client);
        }
        let topic = &mut queues.topic(id);
        // Keyless records pass over a partition that has no leader, so nothing else would ask when it gets one.
        if !self.slots.is_shared && !self.intake.publish_partitions(topic, count) {
            client.metadata.outdate(id);
        }
        self.intake.publish_count(topic, count, refusal, &mut client.context);
        refusal
    }

    /// The topic has fewer partitions than its records were routed for. Once that is certain, they are routed again.
    fn shrink_topic(&mut self, topic: &mut TopicView<'_>, client: &mut Client) {
        client.metadata.outdate(topic.id());
        let (state, context) = (client.metadata.state(topic.id()), &mut client.context);
        if state.unconfirmed == 0 && unroute(topic, state, self.flushes.settled, context) {
            topic.queue.placed_for = state.count;
            self.intake.publish_count(topic, state.count, None, context);
        }
    }

    /// The brokers are those of another cluster. Every batch is numbered anew there, under a new producer id.
    pub fn leave_cluster(&mut self, queues: &mut Queues, client: &mut Client) {
        queues.grid.cells_mut().iter_mut().for_each(|partition| partition.leave_cluster(&client.context));
        self.sequencer.forget_producer_id();
        self.transaction.leave_cluster();
        // A spool routes its records itself.
        if linked::HAS_PROVISIONING && !self.spool.is_some() {
            queues.grid.rows().for_each(|id| self.route_anew(&mut queues.topic(id), client));
        }
    }

    /// Puts the records of `topic` back in its backlog, because it may have any count of partitions in a new cluster.
    fn route_anew(&mut self, topic: &mut TopicView<'_>, client: &mut Client) {
        self.intake.publish_count(topic, 0, None, &mut client.context);
        (0..topic.slots.len()).for_each(|slot| self.resolve(topic, slot, None, client));
        if unroute(topic, client.metadata.state(topic.id()), self.flushes.settled, &mut client.context) {
            topic.queue.placed_for = 0;
        }
    }

    /// For `discard_refused`: why the topic's records must fail now, given this turn's `refusal`.
    fn discard_cause(&self, topic: &TopicView<'_>, refusal: Option<Refusal>, client: &mut Client) -> Option<Cause> {
        let (state, context) = (client.metadata.state(topic.id()), &client.context);
        if let Some(cause) = refusal.and_then(Refusal::general_cause) {
            state.ask_soon(cause, context);
            return Some(cause);
        }
        // A refused topic's records normally wait for one more answer, but not while they fill the pool.
        state.recent_refusal(context).filter(|_| self.intake.shortfall > 0 || topic.queue.is_short)
    }

    /// Settles the batches of `slot` that have an outcome or must be given up, and mends its numbering.
    fn resolve(&mut self, topic: &mut TopicView<'_>, slot: Slot, fail_with: Option<Cause>, client: &mut Client) {
        // With a spool, the backlog's records end only after they have been stored and read back.
        if self.spool.is_some() && slot == BACKLOG && fail_with != Some(Cause::Closed) {
            return;
        }
        let fail_with = fail_with.or(self.transaction.discards(topic.partition(slot)));
        if fail_with.is_some() {
            self.intake.seal(topic, slot);
        }
        if client.context.config.expires() {
            self.expire(topic, slot, client);
        }
        loop {
            let (placed_for, partition) = (topic.queue.placed_for, topic.partition(slot));
            match partition.pop_ended(fail_with.filter(|_| self.may_fail_next(partition))) {
                Some(batch) => self.settle(batch, topic, client),
                None if self.searcher.advance(partition, placed_for, self.spool.get_mut(), client) => return,
                None => match partition.recover(&client.context) {
                    Recovery::Done => return,
                    Recovery::Restarted(_) if client.context.config.is_transactional() => {
                        return self.transaction.note_numbering_broken(partition);
                    }
                    Recovery::Restarted(restart) => return self.sequencer.restart(&mut partition.producer, restart),
                    Recovery::Resolved => {}
                },
            }
        }
    }

    /// Whether the oldest batch that no link has may fail. A spool's state says how far each partition is settled, so
    /// with a spool no batch ends before an earlier one.
    #[inline(always)]
    fn may_fail_next(&self, partition: &Partition) -> bool {
        !self.spool.is_some() || partition.held_by().is_none()
    }

    /// Fails the batches of `slot` that have outlived `Config::expiry`.
    fn expire(&mut self, topic: &mut TopicView<'_>, slot: Slot, client: &mut Client) {
        let expiry = client.context.config.expiry;
        let is_older = |mark: Mark, age: Span, context: &mut Context| context.timer.is_past_or_arm(mark.opened + age);
        // Sealing early keeps young records out of a batch that is soon to expire.
        if topic.partition(slot).open.is_some_and(|open| is_older(open, Span(expiry.0 / 8), &mut client.context)) {
            self.intake.seal(topic, slot);
        }
        loop {
            let partition = topic.partition(slot);
            let has_expired = self.may_fail_next(partition)
                && partition.evictable().is_some_and(|mark| is_older(mark, expiry, &mut client.context));
            let Some(batch) = partition.pop_ended(has_expired.then_some(Cause::Expired)) else { break };
            self.settle(batch, topic, client);
        }
        let partition = topic.partition(slot);
        if let (Some(broker), Some(&oldest)) = (partition.held_by(), partition.oldest())
            && is_older(oldest, expiry, &mut client.context)
        {
            // The batch's pages may be on their way out, so the connection has to end before they can be reused.
            client.links.abandon_if_stalled(broker, &mut client.context);
        }
    }

    /// Drops the oldest batch of `slot` to make room or, if that batch is still open, seals it first.
    pub fn evict(&mut self, topic: &mut TopicView<'_>, slot: Slot, client: &mut Client) {
        match topic.partition(slot).pop_ended(Some(Cause::Dropped)) {
            Some(batch) => self.settle(batch, topic, client),
            None => self.intake.seal(topic, slot),
        }
        client.context.needs_turn = true;
    }

    /// Tells the client what the records in `slot` need. Gives whether there are any.
    fn poll_partition(&mut self, topic: &mut TopicView<'_>, slot: Slot, client: &mut Client) -> bool {
        let (id, can_route) = (topic.id(), topic.queue.router.count > 0 && !topic.has_backlog());
        let partition = topic.partition(slot);
        if !partition.is_busy() {
            partition.refused_in = None;
            partition.trouble = ErrorCode::NONE;
            return false;
        }
        let (leader, open) = (partition.leader, partition.open);
        let code = match partition.trouble {
            ErrorCode::NONE if leader == NO_LEADER && client.metadata.is_listed(id) => ErrorCode::LEADER_NOT_AVAILABLE,
            code => code,
        };
        if code != ErrorCode::NONE {
            client.report_topic(id, Cause::Broker(code));
        }
        let context = &mut client.context;
        let next = match leader {
            _ if slot == BACKLOG && can_route && !self.spool.is_some() => NextBatch::Open,
            _ if slot == BACKLOG => NextBatch::Nothing,
            0.. => self.next_batch(topic, slot, context),
            _ => {
                client.metadata.outdate(id);
                NextBatch::Nothing
            }
        };
        let is_ready = match (next, open) {
            (NextBatch::Open, Some(open)) => self.intake.is_due(topic, open, context),
            _ => next != NextBatch::Nothing,
        };
        if is_ready && slot == BACKLOG {
            self.intake.seal(topic, BACKLOG);
            context.needs_turn = true;
        } else if is_ready && self.transaction.need_admission(topic.partition(slot)) {
            client.links.need_broker(leader, context);
        }
        true
    }
}
