//! What each partition needs in a turn: metadata, an offset or a fetch.

use super::Engine;
use super::leases::{Call, Role};
use crate::common::time::Span;
use crate::kafka::client::{Client, NO_LEADER, NodeId};
use crate::kafka::consumer::subscription_state::{Next, Slot, TopicPartition, TopicRow};
use crate::kafka::request_manager::PollContext;
use crate::kafka::wire::partitions::{FETCH, LIST_OFFSETS};
use crate::{Cause, Error, ErrorCode, Instant};

/// The longest that a fetch may hold up the producer's records on a shared link.
pub(super) const SHARED_WAIT: Span = Span(100);

/// Answers that must lack a partition before it counts as missing. It may be newer than the first of them.
const ANSWERS_TO_CONFIRM: u16 = 3;

impl Engine {
    /// Takes in what the cluster knows of each topic.
    pub(super) fn tend_topics(&mut self, context: &mut PollContext<'_>) {
        for topic in self.shared.topics() {
            if let Err(fault) = self.tend_topic(context.client, topic) {
                self.report_lasting(context.client, fault);
            }
        }
    }

    pub(super) fn tend_partitions(&mut self, context: &mut PollContext<'_>) {
        self.next_resume = Instant::NEVER;
        let mut all_known = true;
        // With only one fetch buffer, brokers take turns in the order of their ids.
        let (last, mut next_in_turn) = (self.last_fetch.0, None);
        let distance = |broker: &NodeId| broker.wrapping_sub(last).wrapping_sub(1) as u32;
        for topic in self.shared.topics() {
            let (row, partitions) = self.shared.topic(topic);
            all_known &= row.count > 0;
            for partition in partitions.filter(|_| row.count > 0) {
                let Some(leader) = self.tend_slot(context, TopicPartition { topic, partition }, row) else { continue };
                if self.leases.grows() {
                    self.reserve(context, leader, Role::Leader, FETCH);
                } else if context.client.is_worth_trying(leader) {
                    next_in_turn = next_in_turn.into_iter().chain([leader]).min_by_key(distance);
                } else {
                    context.result.stalled = true;
                }
            }
        }
        if let Some(leader) = next_in_turn.filter(|_| self.shared.lock(|state| !state.empty.is_empty())) {
            self.reserve(context, leader, Role::Leader, FETCH);
        }
        context.result.stalled |= !all_known;
        if !self.settings.joins {
            self.shared.lock(|state| state.assigned |= all_known);
        }
    }

    fn tend_topic(&mut self, client: &mut Client, topic: u16) -> Result<(), Error> {
        let id = self.topic_id(topic);
        let needs_metadata = self.shared.lock(|state| {
            let row = state.row(topic);
            core::mem::take(&mut row.is_count_doubted) || !row.has_leaders
        });
        if needs_metadata {
            client.topics.outdate(id);
        }
        let (count, refusal) = client.follow_topic(id);
        let is_unknown = client.is_unknown(id);
        self.shared.lock(|state| {
            if is_unknown {
                state.lower_original_count(topic, 0);
            }
            state.set_count(topic, if refusal.is_some() { 0 } else { count }, &self.settings)
        })?;
        refusal.map_or(Ok(()), |cause| Err(Error::Unavailable(cause)))
    }

    /// Gives the partition's leader, if it is to be fetched from.
    fn tend_slot(&mut self, context: &mut PollContext<'_>, place: TopicPartition, row: TopicRow) -> Option<NodeId> {
        let client = &mut *context.client;
        let id = self.topic_id(place.topic);
        let mut slot = self.shared.with_slot(place, |slot| *slot)?;
        if slot.next == Next::Start && place.partition < row.count {
            slot = self.choose_start(place, row)?;
        }
        context.result.stalled |= slot.failures > 0 || slot.was_interrupted;
        if slot.code != ErrorCode::NONE {
            client.report_topic(id, Cause::Broker(slot.code));
        }
        if matches!(slot.next, Next::Unassigned | Next::Committed) || slot.asked_on.is_some() {
            return None;
        }
        if !client.timer.is_past_or_arm(slot.resume_at) {
            self.next_resume = self.next_resume.min(slot.resume_at);
            return None;
        }
        let leader = if client.topics.is_listed(id) { slot.leader } else { NO_LEADER };
        if place.partition >= row.count {
            if slot.failures >= ANSWERS_TO_CONFIRM && self.report_missing(place, row.count) {
                return None;
            }
            let resume_at = self.back_off(client, place, ErrorCode::UNKNOWN_TOPIC_OR_PARTITION);
            client.timer.is_past_or_arm(resume_at);
            client.follow_topic(id);
        } else if leader == NO_LEADER {
            client.topics.outdate(id);
            client.follow_topic(id);
            if row.has_leaders {
                client.report_topic(id, Cause::Broker(ErrorCode::LEADER_NOT_AVAILABLE));
            }
            context.result.stalled = true;
        } else if let Next::At(position) = slot.next {
            return self.may_fetch(context, &slot, position, leader).then_some(leader);
        } else {
            self.reserve(context, leader, Role::Leader, LIST_OFFSETS);
        }
        None
    }

    /// Decides where a partition with no committed offset starts, unless a commit may yet show that it is new.
    fn choose_start(&mut self, place: TopicPartition, row: TopicRow) -> Option<Slot> {
        if self.leases.iter().any(|lease| lease.call.as_ref().is_some_and(Call::looks_up_offsets)) {
            return None;
        }
        let start = if place.partition >= row.original_count { Next::Earliest } else { self.settings.start.into() };
        self.shared.with_slot(place, |slot| {
            if slot.next == Next::Start {
                slot.seek(start);
            }
            *slot
        })
    }

    /// Reports a partition that does not exist. Gives whether the consumer has given it up until it does, as one that
    /// the subscription does not name is.
    fn report_missing(&mut self, place: TopicPartition, count: u16) -> bool {
        self.news = true;
        self.shared.lock(|state| {
            let gives_up = state.fault.is_none() && self.settings.reads_all();
            state
                .fault
                .get_or_insert(Error::NoSuchPartition { partition: place.partition.into(), count: count.into() });
            state.slot(place).filter(|_| gives_up).map(Slot::unassign).is_some()
        })
    }

    fn may_fetch(&mut self, context: &mut PollContext<'_>, slot: &Slot, position: i64, leader: NodeId) -> bool {
        // Fetching ahead only pays while there is more to fetch. Otherwise it would wait, and hold up a seek.
        let behind = position < slot.end;
        let allowed = self.shared.lock(|state| !state.revoking && state.buffers_from(leader) <= usize::from(behind));
        // While the producer has records, a fetch on its link does not wait, so it must not come too often.
        let paced = self.producing && !behind && self.shares_link(context.client, leader, Role::Leader);
        allowed && (!paced || context.client.timer.is_past_or_arm(self.last_fetch.1 + SHARED_WAIT))
    }
}
