//! What each partition needs in a turn: metadata, an offset or a fetch.

use super::Engine;
use super::lines::Role;
use crate::cluster::{NO_LEADER, NodeId};
use crate::consumer::desk::{Next, Place, Slot};
use crate::guest::Visit;
use crate::time::Span;
use crate::wire::partitions::{FETCH, LIST_OFFSETS};
use crate::{Cause, Error, ErrorCode, Instant};

/// The longest that a fetch may hold up the producer's records on a shared link.
pub(super) const SHARED_WAIT: Span = Span(100);

impl Engine {
    pub(super) fn tend_partitions(&mut self, visit: &mut Visit<'_>) {
        self.next_resume = Instant::NEVER;
        let mut all_known = true;
        // With only one tray, brokers take turns in the order of their ids.
        let (last, mut next_in_turn) = (self.last_fetch.0, None);
        let distance = |broker: &NodeId| broker.wrapping_sub(last).wrapping_sub(1) as u32;
        for topic in self.desk.topics() {
            let count = self.tend_topic(visit, topic);
            all_known &= count > 0;
            let (id, partitions) = self.desk.topic(topic);
            for partition in partitions.filter(|_| count > 0) {
                let Some(leader) = self.tend_slot(visit, Place { topic, partition }, id, count) else { continue };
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

    /// Gives the topic's count of partitions, which is zero while it cannot be read.
    fn tend_topic(&mut self, visit: &mut Visit<'_>, topic: u16) -> u16 {
        let (id, partitions) = self.desk.topic(topic);
        let (count, refusal) = visit.cluster.follow_topic(id);
        let mut usable = refusal.map_or(Ok(()), |cause| Err(Error::Unavailable(cause)));
        if count > partitions.end && self.settings.partitions.is_none() {
            // All that a partition which is added later holds is new.
            let is_late = self.desk.lock(|state| state.assigned) && self.settings.group.is_none();
            let opening = if is_late { Next::Earliest } else { self.settings.opening() };
            let opening = if self.settings.joins { Next::Unassigned } else { opening };
            usable = usable.and(self.desk.lock(|state| state.grow(topic, count, opening)));
        }
        usable.map(|()| count).unwrap_or_else(|fault| {
            self.report_lasting(visit.cluster, fault);
            0
        })
    }

    /// Gives the partition's leader, if it is to be fetched from.
    fn tend_slot(&mut self, visit: &mut Visit<'_>, place: Place, id: u16, count: u16) -> Option<NodeId> {
        let cluster = &mut *visit.cluster;
        let slot = self.desk.with_slot(place, |slot| *slot)?;
        visit.wishes.stalled |= slot.failures > 0;
        if matches!(slot.next, Next::Unassigned | Next::Committed) || slot.asked_on.is_some() {
            return None;
        }
        if !cluster.timer.reached(slot.resume_at) {
            self.next_resume = self.next_resume.min(slot.resume_at);
            return None;
        }
        let leader = cluster.topics.leader(id, place.partition);
        if place.partition >= count {
            // It may be newer than the metadata, so that is asked for again before anyone is told.
            if slot.failures > 2 {
                self.report(Error::NoSuchPartition { partition: place.partition.into(), count: count.into() });
            }
            let resume_at = self.back_off(cluster, place, ErrorCode::UNKNOWN_TOPIC_OR_PARTITION);
            cluster.timer.reached(resume_at);
            cluster.follow_topic(id);
        } else if leader == NO_LEADER {
            cluster.suspect(Cause::Broker(ErrorCode::LEADER_NOT_AVAILABLE));
            visit.wishes.stalled = true;
        } else if let Next::At(position) = slot.next {
            return self.may_fetch(visit, &slot, position, leader).then_some(leader);
        } else {
            self.book(visit, leader, Role::Leader, LIST_OFFSETS);
        }
        None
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
