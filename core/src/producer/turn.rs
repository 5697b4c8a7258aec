//! One turn: settle what is resolved, give up what must be, and tell the cluster what is needed next.

use super::partition::{Recovery, Turn};
use super::{Engine, Findings};
use crate::accumulator::{LaneId, Mark};
use crate::cluster::NO_LEADER;
use crate::{Cause, ErrorCode, Instant, LinkState};

impl Engine {
    pub(super) fn take_turn(&mut self, now: Instant) {
        self.findings = Findings::default();
        self.cluster.begin_turn(now);
        self.collect(now);
        let refusal = self.cluster.refusal.take();
        for topic in self.topics.rows() {
            self.tend_topic(topic, refusal);
        }
        #[cfg(all(feature = "metadata", heap))]
        if self.findings.progress || self.cluster.has_survey() {
            self.findings.progress |= self.shared.lock(|state| state.surveys.tend(&mut self.cluster, refusal));
        }
        if let Some(make_room) = self.cluster.config.shedding.make_room {
            make_room(self);
        }

        let Findings { busy, .. } = self.findings;
        let suspended = self.orders.suspend_by;
        let closing = self.orders.close_by.filter(|&by| self.cluster.timer.reached(by) || !busy || suspended.is_some());
        let (needs_id, stalled) = cfg_select! {
            feature = "consumer" => self.tend_guests(refusal),
            _ => (false, false),
        };
        self.producer_id.plan(&mut self.cluster, busy || needs_id);
        match (closing, suspended) {
            (Some(by), _) => {
                self.cluster.wind_down(if busy { by.min(suspended.unwrap_or(by)) } else { now }, Cause::Closed)
            }
            (None, Some(by)) => self.cluster.wind_down(by, Cause::Suspended),
            (None, None) => self.cluster.plan(),
        }

        match self.cluster.link_state() {
            LinkState::Idle | LinkState::Down if closing.is_some() => self.close(),
            LinkState::Idle | LinkState::Down if suspended.is_some() => self.publish(LinkState::Suspended),
            state => {
                if state == LinkState::Connected && !busy && !stalled {
                    self.cluster.clear_trouble();
                }
                self.publish(state);
            }
        }
    }

    fn tend_topic(&mut self, topic: u16, cluster_refusal: Option<Cause>) {
        let refusal = self.learn(topic).or(cluster_refusal);
        // A refused topic's records normally wait for one more answer, but not while they crowd out others.
        let crowding = self.cluster.recent_refusal(topic).filter(|_| self.shortfall > 0);
        let doom = refusal.or(crowding);
        if let Some(cause) = cluster_refusal {
            self.refuse_inquiry(topic, cause);
        }

        self.give_up_backlog(topic, doom);
        self.route_backlog(topic);
        let mut busy = false;
        self.for_each_busy(topic, &mut |engine, lane| busy |= engine.tend_partition(lane, doom));
        let queue = self.queue(topic);
        let (unrouted, inquiry) = (queue.backlog.front().map(|batch| batch.mark).or(queue.open), queue.inquiry);
        if self.note_pending(unrouted) | busy | inquiry {
            self.cluster.need_topic(topic);
        }
    }

    /// Gives whether the partition still has records.
    fn tend_partition(&mut self, lane: LaneId, doom: Option<Cause>) -> bool {
        let gone = lane.index() >= self.queue(lane.topic).router.count.into();
        let state = self.cluster.topics.state(lane.topic);
        let why_gone = state.refusal.unwrap_or(Cause::Broker(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION));
        let doom = doom.or((gone && state.doubts == 0).then_some(why_gone));
        self.resolve(lane, doom);
        let oldest = self.partition(lane).oldest();
        if !self.note_pending(oldest) {
            return false;
        }
        match self.cluster.topics.leader(lane.topic, lane.index() as u16) {
            NO_LEADER => self.cluster.suspect(Cause::Broker(ErrorCode::LEADER_NOT_AVAILABLE)),
            leader if self.is_ready(lane, leader) => self.cluster.need_broker(leader),
            _ => {}
        }
        true
    }

    /// Settles a partition's batches that have an outcome or must be given up, and mends its numbering.
    fn resolve(&mut self, lane: LaneId, doom: Option<Cause>) {
        while let Some(batch) = self.partition(lane).pop_resolved() {
            self.settle(batch);
        }
        self.give_up(lane, doom);
        loop {
            match self.partition(lane).recover() {
                Recovery::Done => return,
                Recovery::Retired(id) => return self.producer_id.retire(id),
                Recovery::Overtaken(cause) => _ = self.evict(lane, cause),
            }
        }
    }

    fn is_ready(&mut self, lane: LaneId, leader: i32) -> bool {
        let turn = self.turn_of(lane, leader);
        let partition = self.partition(lane);
        let (has_batch, open) = (partition.next_mut(turn).is_some(), partition.open);
        match open {
            Some(open) if turn == Turn::Fresh && !has_batch && self.queue(lane.topic).backlog.is_empty() => {
                let urgent = self.shortfall > 0 || self.age_in_flushes(open) > 0 || self.orders.close_by.is_some();
                let ready = urgent || self.cluster.timer.elapsed(open.tick, self.cluster.config.linger);
                self.findings.lingering |= !ready;
                ready
            }
            _ => has_batch,
        }
    }

    fn note_pending(&mut self, oldest: Option<Mark>) -> bool {
        if let Some(mark) = oldest {
            (self.findings.busy, self.findings.oldest) = (true, self.findings.oldest.max(self.age_in_flushes(mark)));
        }
        oldest.is_some()
    }

    fn age_in_flushes(&self, mark: Mark) -> u32 {
        // A pull can bring a batch from a generation that is newer than this turn's.
        (self.orders.generation.wrapping_sub(mark.generation) as i32).max(0) as u32
    }
}
