//! One turn: settle what is resolved, give up what must be, and tell the cluster what is needed next.

use super::partition::{Recovery, Turn};
use super::{Engine, Findings, Stage};
use crate::common::ledger::Access;
use crate::common::link::Protocol;
use crate::common::linked;
use crate::kafka::accumulator::LaneId;
use crate::kafka::client::{NO_LEADER, NodeId, Purpose, Refusal};
use crate::{Cause, ErrorCode, Instant, LinkState};

impl Engine {
    pub(super) fn take_turn(&mut self, now: Instant) {
        self.findings = Findings::default();
        self.cluster.begin_turn(now);
        self.collect();
        let is_last = self.stage == Stage::Ending;
        let refusal = if is_last { Some(Refusal::general(Cause::Closed)) } else { self.cluster.refusal.take() };
        for topic in self.topics.rows() {
            self.tend_topic(topic, refusal);
        }
        let link = if is_last { self.end() } else { self.plan(refusal.and_then(Refusal::general_cause)) };
        self.publish(link);
    }

    /// Takes no more records, and settles those that are left. Every link must be closed.
    pub fn close(&mut self) {
        self.shared.ledger(|ledger| _ = ledger.orders.close_by.get_or_insert(Instant::ORIGIN));
        if self.stage == Stage::Running {
            self.stage = Stage::Ending;
        }
        self.advance(self.shared.now());
    }

    fn end(&mut self) -> LinkState {
        self.stage = Stage::Ended;
        #[cfg(feature = "consumer")]
        self.tell_guests_closed(None);
        LinkState::Closed
    }

    /// Has the links opened and closed that this turn calls for.
    fn plan(&mut self, _refusal: Option<Cause>) -> LinkState {
        #[cfg(all(feature = "metadata", heap))]
        if self.findings.progress || self.cluster.has_survey() {
            self.findings.progress |= self.shared.lock(|state| state.surveys.tend(&mut self.cluster, _refusal));
        }
        if self.cluster.config.drops_oldest() {
            self.drop_oldest();
        }
        let stalled = cfg_select! {
            feature = "consumer" => self.tend_guests(_refusal),
            _ => false,
        };
        if self.findings.busy {
            self.cluster.need_producer_id();
        }
        let link = linked::ORDERS.is_linked().then(|| self.obey()).flatten().unwrap_or_else(|| {
            self.cluster.plan();
            self.cluster.link_state()
        });
        if link == LinkState::Connected && !self.findings.busy && !stalled {
            self.cluster.clear_trouble();
        }
        link
    }

    /// `of_cluster` is a refusal that is about no topic, or the close.
    fn tend_topic(&mut self, topic: u16, of_cluster: Option<Refusal>) {
        let of_writes = self.topics.head_mut(topic).new_refusal.take().map(Cause::Broker);
        let refusal = self.learn(topic).or(of_writes).map(Refusal::general).or(of_cluster);
        if let Some(cause) = refusal.and_then(Refusal::general_cause) {
            self.tell_senders(topic, 0, Some(cause));
        }
        let doom = match self.stage {
            Stage::Ending => Some(Cause::Closed),
            _ if self.cluster.config.discards_refused() => self.discard(topic, refusal),
            _ => None,
        };
        let queue = self.topics.head_mut(topic);
        if doom.is_none() {
            if (1..queue.placed_for).contains(&self.cluster.topics.state(topic).count) {
                self.reroute(topic);
            }
            self.route_backlog(topic);
        }
        let (mut lane, mut busy) = (LaneId::new(topic, 0), false);
        loop {
            lane = self.next_busy(lane);
            self.resolve(lane, doom);
            if let Some(refusal) = refusal {
                self.refuse(lane, refusal);
            }
            busy |= self.tend_lane(lane);
            if !lane.is_routed() {
                break;
            }
            lane = lane.next();
        }
        if busy || linked::INQUIRIES.is_linked() && self.topics.head_mut(topic).inquiry {
            self.cluster.need_topic(topic, Purpose::Writing);
        }
    }

    /// Gives whether the lane still has records.
    fn tend_lane(&mut self, lane: LaneId) -> bool {
        let partition = self.topics.lane(lane);
        if !partition.is_busy() {
            partition.refused_in = None;
            partition.trouble = None;
            return false;
        }
        self.findings.busy = true;
        let leader = self.cluster.topics.leader(lane.topic(), lane.index());
        let is_leaderless = lane.is_routed() && leader == NO_LEADER && self.cluster.topics.is_listed(lane.topic());
        if let Some(code) = partition.trouble.or(is_leaderless.then_some(ErrorCode::LEADER_NOT_AVAILABLE)) {
            self.cluster.report_topic(lane.topic(), Cause::Broker(code));
        }
        if leader != NO_LEADER && self.is_ready(lane, leader) {
            self.cluster.need_broker(leader);
        }
        true
    }

    /// Settles a lane's batches that have an outcome or must be given up, and mends its numbering.
    fn resolve(&mut self, lane: LaneId, doom: Option<Cause>) {
        if doom.is_some() {
            self.pull(lane);
        }
        if self.cluster.config.expires() {
            self.expire(lane);
        }
        loop {
            let partition = self.topics.lane(lane);
            let ended = match partition.pop_ended(doom) {
                None => match partition.recover(|batch| batch.is_memorable(&self.cluster.timer.now, &self.wall_origin))
                {
                    Recovery::Done => return,
                    Recovery::Retired(id) => return self.cluster.producer_id.retire(id),
                    Recovery::Resolved => continue,
                },
                Some(batch) => batch,
            };
            self.settle(ended);
        }
    }

    fn is_ready(&mut self, lane: LaneId, leader: NodeId) -> bool {
        match (self.turn_of(lane, leader), self.topics.lane(lane).open) {
            (Turn::Open, Some(open)) => {
                // A close is a flush too.
                let is_short = self.shortfall > 0 || self.shared.has_topics() && self.topics.queue(lane).is_short;
                let urgent = is_short || open.age_in_flushes(self.generation) > 0;
                let ready = urgent || self.cluster.timer.reached(open.opened + self.cluster.config.linger);
                self.findings.lingering |= !ready;
                ready
            }
            (turn, _) => turn != Turn::Nothing,
        }
    }
}
