//! One turn: settle what is resolved, give up what must be, and tell the client what is needed next.

use super::partition::{NextBatch, Recovery};
use super::{Sender, Stage, TurnState};
use crate::common::ledger::Access;
use crate::common::link::Protocol;
use crate::common::linked;
use crate::kafka::accumulator::TopicPartition;
use crate::kafka::client::{NO_LEADER, NodeId, Purpose, Refusal};
use crate::{Cause, ErrorCode, Instant, LinkState};

impl Sender {
    pub(super) fn take_turn(&mut self, now: Instant) {
        self.turn = TurnState::default();
        self.client.begin_turn(now);
        self.collect();
        let is_last = self.stage == Stage::Ending;
        let refusal = if is_last { Some(Refusal::general(Cause::Closed)) } else { self.client.refusal.take() };
        for topic in self.topics.rows() {
            self.poll_topic(topic, refusal);
        }
        let link = if is_last { self.end() } else { self.plan(refusal.and_then(Refusal::general_cause)) };
        self.publish(link);
    }

    /// Takes no more records, and settles those that are left. Every link must be closed.
    pub fn close(&mut self) {
        self.shared.ledger(|ledger| _ = ledger.control.close_by.get_or_insert(Instant::ORIGIN));
        if self.stage == Stage::Running {
            self.stage = Stage::Ending;
        }
        self.advance(self.shared.now());
    }

    fn end(&mut self) -> LinkState {
        self.stage = Stage::Ended;
        #[cfg(feature = "consumer")]
        self.tell_managers_closed(None);
        LinkState::Closed
    }

    /// Has the links opened and closed that this turn calls for.
    fn plan(&mut self, _refusal: Option<Cause>) -> LinkState {
        #[cfg(all(feature = "metadata", heap))]
        if self.turn.progress || self.client.has_query() {
            self.turn.progress |= self.shared.lock(|state| state.metadata_queries.poll(&mut self.client, _refusal));
        }
        if self.client.config.drops_oldest() {
            self.drop_oldest();
        }
        let stalled = cfg_select! {
            feature = "consumer" => self.poll_managers(_refusal),
            _ => false,
        };
        if self.turn.busy {
            self.client.need_producer_id();
        }
        let link = linked::CONTROL.is_linked().then(|| self.apply_control_requests()).flatten().unwrap_or_else(|| {
            self.client.plan();
            self.client.link_state()
        });
        if link == LinkState::Connected && !self.turn.busy && !stalled {
            self.client.clear_trouble();
        }
        link
    }

    /// `of_client` is a refusal that is about no topic, or the close.
    fn poll_topic(&mut self, topic: u16, of_client: Option<Refusal>) {
        let of_writes = self.topics.head_mut(topic).new_refusal.take().map(Cause::Broker);
        let refusal = self.learn(topic).or(of_writes).map(Refusal::general).or(of_client);
        if let Some(cause) = refusal.and_then(Refusal::general_cause) {
            self.tell_senders(topic, 0, Some(cause));
        }
        let fail_with = match self.stage {
            Stage::Ending => Some(Cause::Closed),
            _ if self.client.config.discards_refused() => self.discard(topic, refusal),
            _ => None,
        };
        let queue = self.topics.head_mut(topic);
        if fail_with.is_none() {
            if (1..queue.placed_for).contains(&self.client.topics.state(topic).count) {
                self.reroute(topic);
            }
            self.route_backlog(topic);
        }
        let (mut tp, mut busy) = (TopicPartition::new(topic, 0), false);
        loop {
            tp = self.next_busy(tp);
            self.resolve(tp, fail_with);
            if let Some(refusal) = refusal {
                self.refuse(tp, refusal);
            }
            busy |= self.poll_partition(tp);
            if !tp.is_routed() {
                break;
            }
            tp = tp.next();
        }
        if busy || linked::INQUIRIES.is_linked() && self.topics.head_mut(topic).inquiry {
            self.client.need_topic(topic, Purpose::Writing);
        }
    }

    /// Gives whether the partition still has records.
    fn poll_partition(&mut self, tp: TopicPartition) -> bool {
        let partition = self.topics.partition(tp);
        if !partition.is_busy() {
            partition.refused_in = None;
            partition.trouble = ErrorCode::NONE;
            return false;
        }
        self.turn.busy = true;
        let leader = self.client.topics.leader(tp.topic(), tp.index());
        let is_leaderless = tp.is_routed() && leader == NO_LEADER && self.client.topics.is_listed(tp.topic());
        let code = match partition.trouble {
            ErrorCode::NONE if is_leaderless => ErrorCode::LEADER_NOT_AVAILABLE,
            code => code,
        };
        if code != ErrorCode::NONE {
            self.client.report_topic(tp.topic(), Cause::Broker(code));
        }
        if leader != NO_LEADER && self.is_ready(tp, leader) {
            self.client.need_broker(leader);
        }
        true
    }

    /// Settles a partition's batches that have an outcome or must be given up, and mends its numbering.
    fn resolve(&mut self, tp: TopicPartition, fail_with: Option<Cause>) {
        if fail_with.is_some() {
            self.pull(tp);
        }
        if self.client.config.expires() {
            self.expire(tp);
        }
        loop {
            let partition = self.topics.partition(tp);
            let ended = match partition.pop_ended(fail_with) {
                None => match partition.recover(self.client.config.drops_oldest(), |batch| {
                    batch.within_dedup_window(&self.client.timer.now, &self.wall_origin)
                }) {
                    Recovery::Done => return,
                    Recovery::Retired(id) => return self.client.producer_id.retire(id),
                    Recovery::Resolved => continue,
                },
                Some(batch) => batch,
            };
            self.settle(ended);
        }
    }

    fn is_ready(&mut self, tp: TopicPartition, leader: NodeId) -> bool {
        match (self.next_batch(tp, leader), self.topics.partition(tp).open) {
            (NextBatch::Open, Some(open)) => {
                // A close is a flush too.
                let is_short = self.shortfall > 0 || self.shared.has_topics() && self.topics.queue(tp).is_short;
                let urgent = is_short || open.age_in_flushes(self.generation) > 0;
                let ready = urgent || self.client.timer.is_past_or_arm(open.opened + self.client.config.linger);
                self.turn.lingering |= !ready;
                ready
            }
            (choice, _) => choice != NextBatch::Nothing,
        }
    }
}
