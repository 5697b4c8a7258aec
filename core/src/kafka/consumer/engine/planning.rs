//! What each partition needs in a turn: metadata, an offset or a fetch.

use super::Engine;
use super::lines::{Call, Role};
use crate::common::time::Span;
use crate::kafka::client::{Cluster, NO_LEADER, NodeId};
use crate::kafka::consumer::desk::{Next, Place, Slot, TopicRow};
use crate::kafka::request_manager::Visit;
use crate::kafka::wire::partitions::{FETCH, LIST_OFFSETS};
use crate::{Cause, Error, ErrorCode, Instant};

/// The longest that a fetch may hold up the producer's records on a shared link.
pub(super) const SHARED_WAIT: Span = Span(100);

/// Answers that must lack a partition before it counts as missing. It may be newer than the first of them.
const ANSWERS_TO_CONFIRM: u16 = 3;

impl Engine {
    /// Takes in what the cluster knows of each topic.
    pub(super) fn tend_topics(&mut self, visit: &mut Visit<'_>) {
        for topic in self.desk.topics() {
            if let Err(fault) = self.tend_topic(visit.cluster, topic) {
                self.report_lasting(visit.cluster, fault);
            }
        }
    }

    pub(super) fn tend_partitions(&mut self, visit: &mut Visit<'_>) {
        self.next_resume = Instant::NEVER;
        let mut all_known = true;
        // With only one tray, brokers take turns in the order of their ids.
        let (last, mut next_in_turn) = (self.last_fetch.0, None);
        let distance = |broker: &NodeId| broker.wrapping_sub(last).wrapping_sub(1) as u32;
        for topic in self.desk.topics() {
            let (row, partitions) = self.desk.topic(topic);
            all_known &= row.count > 0;
            for partition in partitions.filter(|_| row.count > 0) {
                let Some(leader) = self.tend_slot(visit, Place { topic, partition }, row) else { continue };
                if self.lines.grows() {
                    self.book(visit, leader, Role::Leader, FETCH);
                } else if visit.cluster.is_worth_trying(leader) {
                    next_in_turn = next_in_turn.into_iter().chain([leader]).min_by_key(distance);
                } else {
                    visit.wishes.stalled = true;
                }
            }
        }
        if let Some(leader) = next_in_turn.filter(|_| self.desk.lock(|state| !state.empty.is_empty())) {
            self.book(visit, leader, Role::Leader, FETCH);
        }
        visit.wishes.stalled |= !all_known;
        if !self.settings.joins {
            self.desk.lock(|state| state.assigned |= all_known);
        }
    }

    fn tend_topic(&mut self, cluster: &mut Cluster, topic: u16) -> Result<(), Error> {
        let (id, is_count_doubted) = self.desk.lock(|state| {
            let row = state.row(topic);
            (row.id, core::mem::take(&mut row.is_count_doubted))
        });
        if is_count_doubted {
            cluster.topics.outdate(id);
        }
        let (count, refusal) = cluster.follow_topic(id);
        let is_unknown = cluster.is_unknown(id);
        self.desk.lock(|state| {
            if is_unknown {
                state.lower_original_count(topic, 0);
            }
            state.set_count(topic, if refusal.is_some() { 0 } else { count }, &self.settings)
        })?;
        refusal.map_or(Ok(()), |cause| Err(Error::Unavailable(cause)))
    }

    /// Gives the partition's leader, if it is to be fetched from.
    fn tend_slot(&mut self, visit: &mut Visit<'_>, place: Place, row: TopicRow) -> Option<NodeId> {
        let cluster = &mut *visit.cluster;
        let mut slot = self.desk.with_slot(place, |slot| *slot)?;
        if slot.next == Next::Start && place.partition < row.count {
            slot = self.choose_start(place, row)?;
        }
        visit.wishes.stalled |= slot.failures > 0 || slot.was_interrupted;
        if slot.code != ErrorCode::NONE {
            cluster.report_topic(row.id, Cause::Broker(slot.code));
        }
        if matches!(slot.next, Next::Unassigned | Next::Committed) || slot.asked_on.is_some() {
            return None;
        }
        if !cluster.timer.reached(slot.resume_at) {
            self.next_resume = self.next_resume.min(slot.resume_at);
            return None;
        }
        let leader = cluster.topics.leader(row.id, place.partition);
        if place.partition >= row.count {
            if slot.failures >= ANSWERS_TO_CONFIRM && self.report_missing(place, row.count) {
                return None;
            }
            let resume_at = self.back_off(cluster, place, ErrorCode::UNKNOWN_TOPIC_OR_PARTITION);
            cluster.timer.reached(resume_at);
            cluster.follow_topic(row.id);
        } else if leader == NO_LEADER {
            cluster.report_topic(row.id, Cause::Broker(ErrorCode::LEADER_NOT_AVAILABLE));
            visit.wishes.stalled = true;
        } else if let Next::At(position) = slot.next {
            return self.may_fetch(visit, &slot, position, leader).then_some(leader);
        } else {
            self.book(visit, leader, Role::Leader, LIST_OFFSETS);
        }
        None
    }

    /// Decides where a partition with no committed offset starts, unless a commit may yet show that it is new.
    fn choose_start(&mut self, place: Place, row: TopicRow) -> Option<Slot> {
        if self.lines.iter().any(|line| line.call.as_ref().is_some_and(Call::looks_up_offsets)) {
            return None;
        }
        let start = if place.partition >= row.original_count { Next::Earliest } else { self.settings.start.into() };
        self.desk.with_slot(place, |slot| {
            if slot.next == Next::Start {
                slot.seek(start);
            }
            *slot
        })
    }

    /// Reports a partition that does not exist. Gives whether the consumer has given it up until it does, as one that
    /// the subscription does not name is.
    fn report_missing(&mut self, place: Place, count: u16) -> bool {
        self.news = true;
        self.desk.lock(|state| {
            let gives_up = state.fault.is_none() && self.settings.reads_all();
            state
                .fault
                .get_or_insert(Error::NoSuchPartition { partition: place.partition.into(), count: count.into() });
            state.slot(place).filter(|_| gives_up).map(Slot::unassign).is_some()
        })
    }

    fn may_fetch(&mut self, visit: &mut Visit<'_>, slot: &Slot, position: i64, leader: NodeId) -> bool {
        // Fetching ahead only pays while there is more to fetch. Otherwise it would wait, and hold up a seek.
        let behind = position < slot.end;
        let allowed = self.desk.lock(|state| !state.revoking && state.trays_from(leader) <= usize::from(behind));
        // While the producer has records, a fetch on its link does not wait, so it must not come too often.
        let paced = self.producing && !behind && self.shares_link(visit.cluster, leader, Role::Leader);
        allowed && (!paced || visit.cluster.timer.reached(self.last_fetch.1 + SHARED_WAIT))
    }
}
