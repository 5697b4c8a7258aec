//! Being a member of a group: joining, leading if chosen, heartbeats, and giving partitions back.
//!
//! All of it runs in the runner, so the application's pace has no bearing on it.

use alloc::string::String;
use alloc::vec::Vec;

use super::Engine;
use super::leadership::{GroupMetadata, Leadership};
use super::leases::Call;
use crate::common::codec::{Reader, Writer};
use crate::common::logging::emit;
use crate::common::time::Span;
use crate::kafka::client::Client;
use crate::kafka::consumer::subscription_state::{Next, Slot, TopicPartition};
use crate::kafka::wire::Api;
use crate::kafka::wire::group::{self, Assignment, HEARTBEAT, JOIN, Joined, LEAVE, MEMBER_ID_REQUIRED, SYNC};
use crate::kafka::wire::partitions::OFFSET_COMMIT;
use crate::{Cause, Error, ErrorCode, Instant};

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
    /// It cannot lead, so it leaves. The coordinator then chooses another leader, and keeps that one when this rejoins.
    SteppingDown,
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
    leadership: Leadership,
    /// It has stepped down since the last assignment. Doing so again could keep the group from ever settling.
    has_stepped_down: bool,
    /// The consumer has been told that this generation's assignment leaves out a topic.
    has_reported_obstacle: bool,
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
    pub(super) fn next_as_member(&mut self, client: &mut Client, offsets: Option<Api>, closing: bool) -> Option<Api> {
        if closing {
            return offsets.or(self.membership.is_member().then_some(LEAVE));
        }
        let GroupMetadata { is_complete, has_changed, obstacle } = self.membership.leadership.follow_topics(client);
        match self.membership.phase {
            Phase::Joining => return Some(JOIN),
            Phase::Assigning(until) if !is_complete && !client.timer.is_past_or_arm(until) => return None,
            Phase::Assigning(_) => {
                let group = self.settings.group_id();
                let steps_down = obstacle.is_some() && !self.membership.has_stepped_down;
                let fault = obstacle.map(|(topic, fault)| {
                    emit!(warn, "cannot lead group {}, which also reads {}: {}", group, topic, fault);
                    fault
                });
                return Some(if steps_down { self.step_down() } else { self.assign(client, fault) });
            }
            Phase::SteppingDown => return Some(LEAVE),
            Phase::Syncing => return Some(SYNC),
            Phase::Stable if has_changed || obstacle.is_some() && !self.membership.has_reported_obstacle => {
                self.begin_revoking(client.now());
            }
            Phase::Stable | Phase::Revoking { .. } => {}
        }
        let mut next = offsets;
        if let Phase::Revoking { since, has_committed } = self.membership.phase
            && (self.shared.lock(|state| state.in_hand.is_none()) || client.timer.is_past_or_arm(since + GRACE))
        {
            self.membership.phase = Phase::Revoking { since, has_committed: true };
            let commits = self.shared.lock(|state| {
                if !has_committed && self.settings.commits_by_itself() {
                    state.begin_commit();
                }
                state.tend_commit()
            });
            if !commits || client.timer.is_past_or_arm(since + GRACE + GRACE) {
                self.give_up_partitions();
                return Some(JOIN);
            }
            next = Some(OFFSET_COMMIT);
        }
        if client.timer.is_past_or_arm(self.membership.heartbeat_at) { Some(HEARTBEAT) } else { next }
    }

    pub(super) fn write_as_member(
        &mut self,
        client: &mut Client,
        link: usize,
        api: Api,
        out: &mut Writer<'_>,
    ) -> Option<Call> {
        let Membership { id, generation, leadership, .. } = &self.membership;
        let (who, settings) = ((self.settings.group_id(), id.as_str()), &self.settings);
        let wait = if matches!(api, JOIN | SYNC) { JOIN_WAIT } else { Span(0) };
        let versioned = if api == JOIN { client.versions(link).consumer.join_group() } else { api };
        client.write_managed_request(link, (versioned, wait), out, &mut |_, out| {
            match api {
                JOIN => group::write_join(out, who, (settings.session_timeout, REBALANCE_TIMEOUT), settings.topics()),
                SYNC => group::write_sync(out, who, *generation, &leadership.assignments()),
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
        client: &mut Client,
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
        Some(self.take_as_member(client, api, &mut Reader::new(body)).map(|()| true).ok_or(Cause::Malformed))
    }

    /// Acts on a code that says that the group has moved on, and gives whether it was one.
    pub(super) fn take_group_news(&mut self, client: &mut Client, code: ErrorCode) -> bool {
        match (code, self.membership.phase) {
            (ErrorCode::REBALANCE_IN_PROGRESS, Phase::Stable) => self.begin_revoking(client.now()),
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
    fn take_as_member(&mut self, client: &mut Client, api: Api, reader: &mut Reader<'_>) -> Option<()> {
        let code = group::read_status(reader)?;
        let interval = Span(self.settings.session_timeout.0 / 3).min(MAX_HEARTBEAT_INTERVAL);
        match (api, code) {
            (LEAVE, _) if !code.is_retriable() => (self.membership.id, self.membership.phase) = Default::default(),
            (JOIN, MEMBER_ID_REQUIRED) if !self.membership.is_member() => {
                self.membership.id = group::read_joined(reader)?.member;
            }
            (JOIN, ErrorCode::NONE) => self.take_joined(client, group::read_joined(reader)?),
            (SYNC, ErrorCode::NONE) => self.take_assignment(&group::read_assignment(reader)?)?,
            (_, ErrorCode::NONE) => {}
            (JOIN, ErrorCode::UNKNOWN_MEMBER_ID) if self.membership.is_member() => self.membership.id.clear(),
            (HEARTBEAT | SYNC, _) if self.take_group_news(client, code) => {}
            _ => {
                if api == SYNC {
                    self.membership.phase = Phase::Joining;
                }
                self.coordinator_refused(client, code);
                return Some(());
            }
        }
        self.membership.heartbeat_at = client.now() + interval;
        self.coordinator_answered();
        Some(())
    }

    fn take_joined(&mut self, client: &mut Client, Joined { generation, member, members }: Joined) {
        self.membership = Membership {
            phase: Phase::Assigning(client.now() + METADATA_WAIT),
            leadership: Leadership::new(members, &member, &self.producer, client),
            id: member,
            generation,
            has_stepped_down: self.membership.has_stepped_down,
            ..Membership::default()
        };
    }

    fn step_down(&mut self) -> Api {
        (self.membership.phase, self.membership.has_stepped_down) = (Phase::SteppingDown, true);
        LEAVE
    }

    /// Goes on with what can be assigned, and tells the consumer of the `obstacle` to the rest.
    fn assign(&mut self, client: &mut Client, obstacle: Option<Error>) -> Api {
        self.membership.leadership.fix_counts(client);
        (self.membership.phase, self.membership.has_reported_obstacle) = (Phase::Syncing, obstacle.is_some());
        if let Some(fault) = obstacle {
            self.report(fault);
        }
        SYNC
    }

    fn take_assignment(&mut self, assignment: &Assignment) -> Option<()> {
        for (name, partitions) in assignment {
            let Some(topic) = self.settings.find(name.as_bytes()) else { continue };
            for &partition in partitions {
                let place =
                    TopicPartition { topic, partition: partition.try_into().ok().filter(|&index| index < u16::MAX)? };
                // A table that is too small is reported with the topic's metadata.
                self.shared.lock(|state| {
                    _ = state.grow(topic, place.partition + 1, Next::Unassigned);
                    state.slot(place).map(|slot| slot.seek(Next::Committed))
                });
            }
            emit!(debug, "{} partitions of {} are assigned", partitions.len(), name.as_str());
        }
        self.shared.lock(|state| state.assigned = true);
        self.membership.leadership.forget_members();
        self.membership.has_stepped_down = false;
        (self.membership.phase, self.news) = (Phase::Stable, true);
        Some(())
    }

    fn begin_revoking(&mut self, since: Instant) {
        self.membership.phase = Phase::Revoking { since, has_committed: false };
        self.shared.lock(|state| state.revoking = true);
    }

    fn give_up_partitions(&mut self) {
        self.shared.lock(|state| {
            state.progress_lost |= state.slots().iter().any(Slot::is_dirty);
            state.slots().iter_mut().for_each(Slot::unassign);
            (state.assigned, state.revoking) = (false, false);
            state.tend_commit();
        });
        (self.membership.phase, self.news) = (Phase::Joining, true);
    }
}
