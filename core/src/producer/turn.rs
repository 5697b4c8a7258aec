//! One turn: settle what is resolved, give up what must be, and tell the cluster what is needed next.

use super::partition::{Recovery, Turn};
use super::{Engine, Findings, Stage};
use crate::accumulator::LaneId;
use crate::cluster::{NO_LEADER, NodeId};
use crate::ledger::Access;
use crate::link::Protocol;
use crate::{Cause, ErrorCode, Instant, LinkState};

impl Engine {
    pub(super) fn take_turn(&mut self, now: Instant) {
        self.findings = Findings::default();
        self.cluster.begin_turn(now);
        self.collect();
        let is_last = self.stage == Stage::Ending;
        let refusal = if is_last { Some(Cause::Closed) } else { self.cluster.refusal.take() };
        for topic in self.topics.rows() {
            self.tend_topic(topic, refusal);
        }
        let link = if is_last { self.end() } else { self.plan(refusal) };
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
        if let Some(make_room) = self.cluster.config.hooks.make_room {
            make_room(self);
        }
        let stalled = cfg_select! {
            feature = "consumer" => self.tend_guests(_refusal),
            _ => false,
        };
        if self.findings.busy {
            self.cluster.need_producer_id();
        }
        let link = self.duties.obey.and_then(|obey| obey(self)).unwrap_or_else(|| {
            self.cluster.plan();
            self.cluster.link_state()
        });
        if link == LinkState::Connected && !self.findings.busy && !stalled {
            self.cluster.clear_trouble();
        }
        link
    }

    fn tend_topic(&mut self, topic: u16, cluster_refusal: Option<Cause>) {
        let mut doom = self.learn(topic).or(cluster_refusal);
        if cluster_refusal.is_some() {
            self.tell_senders(topic, 0, cluster_refusal);
        }
        // A refused topic's records normally wait for one more answer, but not while they crowd out others.
        if doom.is_none() && self.shortfall > 0 {
            doom = self.cluster.recent_refusal(topic);
        }
        if doom.is_none() {
            self.route_backlog(topic);
        }
        let (mut lane, mut busy) = (LaneId::new(topic, 0), false);
        loop {
            lane = self.next_busy(lane);
            busy |= self.tend_lane(lane, doom);
            if !lane.is_routed() {
                break;
            }
            lane = lane.next();
        }
        if busy || self.topics.head_mut(topic).inquiry {
            self.cluster.need_topic(topic);
        }
    }

    /// Gives whether the lane still has records.
    fn tend_lane(&mut self, lane: LaneId, mut doom: Option<Cause>) -> bool {
        let is_gone = lane.is_routed() && lane.index() >= self.topics.queue(lane).router.count;
        let state = self.cluster.topics.state(lane.topic());
        if is_gone && doom.is_none() && state.doubts == 0 {
            doom = state.refusal.or(Some(Cause::Broker(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION)));
        }
        self.resolve(lane, doom);
        let Some(&oldest) = self.topics.lane(lane).oldest() else { return false };
        (self.findings.busy, self.findings.oldest) =
            (true, self.findings.oldest.max(oldest.age_in_flushes(self.generation)));
        match self.cluster.topics.leader(lane.topic(), lane.index()) {
            _ if !lane.is_routed() => {}
            NO_LEADER => self.cluster.suspect(Cause::Broker(ErrorCode::LEADER_NOT_AVAILABLE)),
            leader if self.is_ready(lane, leader) => self.cluster.need_broker(leader),
            _ => {}
        }
        true
    }

    /// Settles a lane's batches that have an outcome or must be given up, and mends its numbering.
    fn resolve(&mut self, lane: LaneId, doom: Option<Cause>) {
        if doom.is_some() {
            self.pull(lane);
        }
        if let Some(expire) = self.cluster.config.hooks.expire {
            expire(self, lane);
        }
        loop {
            let partition = self.topics.lane(lane);
            let ended = match partition.pop_ended(doom) {
                None => match partition.recover(|batch| batch.is_memorable(&self.cluster.timer.now, &self.wall_origin))
                {
                    Recovery::Done => return,
                    Recovery::Retired(id) => return self.cluster.producer_id.retire(id),
                    Recovery::Overtaken => continue,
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
                let urgent = self.shortfall > 0 || open.age_in_flushes(self.generation) > 0;
                let ready = urgent || self.cluster.timer.elapsed(open.tick, self.cluster.config.linger);
                self.findings.lingering |= !ready;
                ready
            }
            (turn, _) => turn != Turn::Nothing,
        }
    }
}
