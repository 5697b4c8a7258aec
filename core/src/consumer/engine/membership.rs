//! Being a member of a group: joining, leading if chosen, heartbeats, and giving partitions back.
//!
//! All of it runs in the runner, so the application's pace has no bearing on it.

use alloc::collections::BTreeMap;
use alloc::string::String;
use alloc::vec::Vec;

use super::lines::Call;
use super::{Engine, assignor};
use crate::cluster::Cluster;
use crate::consumer::desk::{Next, Place, Slot, UNKNOWN};
use crate::logging::emit;
use crate::time::Span;
use crate::wire::group::{self, Assignment, HEARTBEAT, JOIN, Joined, LEAVE, Member, SYNC};
use crate::wire::partitions::OFFSET_COMMIT;
use crate::wire::{Api, Reader, Writer};
use crate::{Cause, ErrorCode, Instant};

const MAX_HEARTBEAT_INTERVAL: Span = Span::seconds(3);
/// How long the group waits for this member to rejoin.
const REBALANCE_TIMEOUT: Span = Span::seconds(60);
/// How long a rebalance waits for the record in hand, and then again for the last commit.
const GRACE: Span = Span::seconds(10);
/// A join is answered once every member has rejoined, which a Java member may take five minutes over.
const JOIN_WAIT: Span = Span::seconds(300);
/// How long a leader waits to learn of a topic. If it does later, it assigns again.
const METADATA_WAIT: Span = Span::seconds(2);
const MAX_REPLY_LEN: usize = 16 << 20;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Phase {
    #[default]
    Joining,
    /// It leads, and waits until then at most for the topics' metadata.
    Assigning(Instant),
    Syncing,
    Stable,
    /// It has been giving its partitions back since then.
    Revoking {
        since: Instant,
        has_committed: bool,
    },
}

#[derive(Default)]
pub(super) struct Membership {
    phase: Phase,
    /// Empty until the coordinator has given one.
    id: String,
    generation: i32,
    heartbeat_at: Instant,
    /// What a leader knows: the members, and for each of their topics its number and the partitions that were assigned.
    members: Vec<Member>,
    topics: BTreeMap<String, (u16, u16)>,
}

impl Membership {
    pub fn is_member(&self) -> bool {
        !self.id.is_empty()
    }

    /// A link has closed under this request.
    pub fn lost(&mut self, api: Api) {
        // The group may have moved on, and only a join finds that out for certain.
        if api == SYNC {
            self.phase = Phase::Joining;
        }
    }

    /// The generation and member id that a commit carries.
    pub fn credentials(&self) -> (i32, &str) {
        (if self.is_member() { self.generation } else { -1 }, &self.id)
    }
}

impl Engine {
    /// The next request for the coordinator, given what the `offsets` call for.
    pub(super) fn next_as_member(&mut self, cluster: &mut Cluster, offsets: Option<Api>, closing: bool) -> Option<Api> {
        if closing {
            return offsets.or(self.membership.is_member().then_some(LEAVE));
        }
        let (mut all_known, mut changed) = (true, false);
        for &(id, assigned) in self.membership.topics.values() {
            let (count, refusal) = cluster.follow_topic(id);
            (all_known, changed) = (all_known && (count > 0 || refusal.is_some()), changed || count != assigned);
        }
        match self.membership.phase {
            Phase::Joining => return Some(JOIN),
            Phase::Assigning(until) if !all_known && !cluster.timer.reached(until) => return None,
            Phase::Assigning(_) | Phase::Syncing => {
                if self.membership.phase != Phase::Syncing {
                    self.membership.topics.values_mut().for_each(|(id, count)| *count = cluster.follow_topic(*id).0);
                }
                self.membership.phase = Phase::Syncing;
                return Some(SYNC);
            }
            Phase::Stable if changed => self.begin_revoking(cluster.now()),
            Phase::Stable | Phase::Revoking { .. } => {}
        }
        let mut next = offsets;
        if let Phase::Revoking { since, has_committed } = self.membership.phase
            && (self.desk.lock(|state| state.in_hand.is_none()) || cluster.timer.reached(since + GRACE))
        {
            self.membership.phase = Phase::Revoking { since, has_committed: true };
            let commits = self.desk.lock(|state| {
                if !has_committed && self.settings.commits_by_itself() {
                    state.begin_commit();
                }
                state.tend_commit()
            });
            if !commits || cluster.timer.reached(since + GRACE + GRACE) {
                self.give_up_partitions();
                return Some(JOIN);
            }
            next = Some(OFFSET_COMMIT);
        }
        if cluster.timer.reached(self.membership.heartbeat_at) { Some(HEARTBEAT) } else { next }
    }

    pub(super) fn write_as_member(
        &mut self,
        cluster: &mut Cluster,
        link: usize,
        api: Api,
        out: &mut Writer<'_>,
    ) -> Option<Call> {
        let Membership { id, generation, members, topics, .. } = &self.membership;
        let (who, settings) = ((self.settings.group_id(), id.as_str()), &self.settings);
        let wait = if matches!(api, JOIN | SYNC) { JOIN_WAIT } else { Span(0) };
        cluster.write_guest_request(link, (api, wait), out, &mut |_, out| {
            match api {
                JOIN => group::write_join(out, who, (settings.session_timeout, REBALANCE_TIMEOUT), settings.topics()),
                SYNC => {
                    let assignments = assignor::assign(members, |topic| topics.get(topic).map_or(0, |known| known.1));
                    group::write_sync(out, who, *generation, &assignments);
                }
                HEARTBEAT => group::write_heartbeat(out, who, *generation),
                _ => group::write_leave(out, who),
            }
            true
        });
        Some(Call::Group(api, Vec::new()))
    }

    /// Collects a reply, and acts on it once it is whole. Gives whether it is.
    pub(super) fn gather(
        &mut self,
        cluster: &mut Cluster,
        api: Api,
        body: &mut Vec<u8>,
        reader: &mut Reader<'_>,
        remaining: u32,
    ) -> Option<Result<bool, Cause>> {
        let bytes = reader.bytes(reader.at_hand().len().max(1))?;
        if body.len().saturating_add(remaining as usize) > MAX_REPLY_LEN {
            return Some(Err(Cause::Malformed));
        }
        body.extend_from_slice(bytes);
        if bytes.len() < remaining as usize {
            return Some(Ok(false));
        }
        Some(self.take_as_member(cluster, api, &mut Reader::new(body)).map(|()| true).ok_or(Cause::Malformed))
    }

    /// Acts on a code that says that the group has moved on, and gives whether it was one.
    pub(super) fn take_group_news(&mut self, cluster: &mut Cluster, code: ErrorCode) -> bool {
        match (code, self.membership.phase) {
            (ErrorCode::REBALANCE_IN_PROGRESS, Phase::Stable) => self.begin_revoking(cluster.now()),
            (ErrorCode::REBALANCE_IN_PROGRESS, Phase::Revoking { .. }) => {}
            (ErrorCode::REBALANCE_IN_PROGRESS | ErrorCode::ILLEGAL_GENERATION, _) => self.give_up_partitions(),
            (ErrorCode::UNKNOWN_MEMBER_ID, _) if self.membership.is_member() => {
                self.membership.id.clear();
                self.give_up_partitions();
            }
            // Each partition of a commit says it again.
            (ErrorCode::UNKNOWN_MEMBER_ID, _) => {}
            _ => return false,
        }
        true
    }

    /// Gives `None` if the reply is malformed.
    fn take_as_member(&mut self, cluster: &mut Cluster, api: Api, reader: &mut Reader<'_>) -> Option<()> {
        let code = group::read_status(reader)?;
        let interval = Span(self.settings.session_timeout.0 / 3).min(MAX_HEARTBEAT_INTERVAL);
        match (api, code) {
            (LEAVE, _) if !code.is_retriable() => self.membership.id.clear(),
            (JOIN, ErrorCode::NONE) => self.take_joined(cluster, group::read_joined(reader)?),
            (SYNC, ErrorCode::NONE) => self.take_assignment(&group::read_assignment(reader)?)?,
            (_, ErrorCode::NONE) => {}
            (JOIN, ErrorCode::UNKNOWN_MEMBER_ID) if self.membership.is_member() => self.membership.id.clear(),
            (HEARTBEAT | SYNC, _) if self.take_group_news(cluster, code) => {}
            _ => {
                if api == SYNC {
                    self.membership.phase = Phase::Joining;
                }
                self.coordinator_refused(cluster, code);
                return Some(());
            }
        }
        self.membership.heartbeat_at = cluster.now() + interval;
        self.coordinator_answered();
        Some(())
    }

    fn take_joined(&mut self, cluster: &mut Cluster, Joined { generation, member, members }: Joined) {
        let names = members.iter().flat_map(|member| &member.topics);
        let topics = names.filter_map(|name| Some((name.clone(), (self.producer.topic(name).ok()?.id, 0)))).collect();
        let phase = Phase::Assigning(cluster.now() + METADATA_WAIT);
        self.membership = Membership { phase, id: member, generation, heartbeat_at: Instant::ORIGIN, members, topics };
        for &(id, _) in self.membership.topics.values() {
            if cluster.follow_topic(id).0 > 0 {
                cluster.topics.outdate(id);
            }
        }
    }

    fn take_assignment(&mut self, assignment: &Assignment) -> Option<()> {
        for (name, partitions) in assignment {
            let Some(topic) = self.settings.find(name.as_bytes()) else { continue };
            for &partition in partitions {
                let place = Place { topic, partition: partition.try_into().ok().filter(|&index| index < u16::MAX)? };
                // A table that is too small is reported with the topic's metadata.
                self.desk.lock(|state| {
                    _ = state.grow(topic, place.partition + 1, Next::Unassigned);
                    state.slot(place).map(|slot| slot.seek(Next::Committed))
                });
            }
            emit!(debug, "{} partitions of {} are assigned", partitions.len(), name.as_str());
        }
        self.desk.lock(|state| state.assigned = true);
        (self.membership.phase, self.membership.members, self.news) = (Phase::Stable, Vec::new(), true);
        Some(())
    }

    fn begin_revoking(&mut self, since: Instant) {
        self.membership.phase = Phase::Revoking { since, has_committed: false };
        self.desk.lock(|state| state.revoking = true);
    }

    fn give_up_partitions(&mut self) {
        self.desk.lock(|state| {
            state.progress_lost |= state.slots().iter().any(Slot::is_dirty);
            for slot in state.slots() {
                slot.seek(Next::Unassigned);
                (slot.committed, slot.to_commit) = (UNKNOWN, UNKNOWN);
            }
            (state.assigned, state.revoking) = (false, false);
            state.tend_commit();
        });
        (self.membership.phase, self.news) = (Phase::Joining, true);
    }
}
