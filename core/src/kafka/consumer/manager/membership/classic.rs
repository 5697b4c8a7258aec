//! The classic group protocol: joining, leading if chosen, syncing and heartbeats.
//!
//! An *eager* member revokes all of its partitions before it joins. Those that come straight back go on from where they
//! were. A *cooperative* member joins with its partitions, revokes those that the assignment lacks, and joins again.

use alloc::string::String;
use alloc::vec::Vec;
use core::mem;

use super::leader::{GroupLeader, GroupTopics};
use super::owned::{OwnedPartitions, Partitions, Progress, partitions_of};
use super::protocol::{Intent, Parts, Protocol, identity, write_request};
use crate::common::codec::Writer;
use crate::common::ledger::Access;
use crate::common::link::Outgoing;
use crate::common::logging::emit;
use crate::common::time::Span;
use crate::kafka::consumer::Subscription;
use crate::kafka::consumer::manager::context::Context;
use crate::kafka::consumer::manager::request::{CommitVerdict, Request};
use crate::kafka::wire::Api;
use crate::kafka::wire::consumer::group::embedded::{Assignment, MemberSubscription};
use crate::kafka::wire::consumer::group::{self, heartbeat, join_group, leave_group, sync_group};
use crate::{Cause, Error, ErrorCode, Instant};

/// A join is answered once every member has rejoined, which may take five minutes by default. After that it is repeated.
const JOIN_WAIT: Span = Span::seconds(300);
/// How long a leader waits for a topic's metadata. If that comes later, the leader assigns again.
const METADATA_WAIT: Span = Span::seconds(2);

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Phase {
    #[default]
    Joining,
    /// The member has joined. If it leads, it waits for the metadata of the group's topics.
    Assigning {
        deadline: Instant,
    },
    /// The member cannot lead, so it leaves. The coordinator picks another leader, who stays when this one rejoins.
    SteppingDown,
    Syncing,
    Stable,
    /// The member joins once it has revoked what it must.
    Revoking,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum GroupRequest {
    #[default]
    Join,
    Sync,
    Heartbeat,
    Leave,
}

#[derive(Default)]
pub(super) struct ClassicProtocol {
    is_static: bool,
    phase: Phase,
    /// It is empty until the coordinator has given one.
    member_id: String,
    /// The last generation that the member has joined.
    generation: i32,
    /// The last generation whose assignment has come. In a later one, the partitions may be another member's.
    assigned_generation: i32,
    /// What the last join said is no longer true.
    needs_rejoin: bool,
    /// The generation has moved on under the last commit, so a member that is closing has to finish the rebalance.
    must_sync_to_commit: bool,
    heartbeat_at: Instant,
    /// No join is sent before this time.
    join_at: Instant,
    leader: GroupLeader,
    /// The member has stepped down since the last assignment. Doing so again could keep the group from ever settling.
    has_stepped_down: bool,
    /// The application has been told that this generation's assignment leaves out a topic.
    has_reported_omission: bool,
    /// The request that is due or in flight.
    request: GroupRequest,
    /// The version of the request in flight, and when it was written.
    in_flight: Option<(Api, Instant)>,
}

impl ClassicProtocol {
    pub fn new(settings: &Subscription) -> Self {
        Self { is_static: settings.heap.group.instance_id.is_some(), ..Self::default() }
    }

    fn has_id(&self) -> bool {
        !self.member_id.is_empty()
    }

    fn choose(&mut self, request: GroupRequest) -> Option<Request> {
        self.request = request;
        Some(Request::Group)
    }

    fn join(&mut self, cx: &mut Context<'_>) -> Option<Request> {
        self.phase = Phase::Joining;
        if cx.is_past_or_arm(self.join_at) { self.choose(GroupRequest::Join) } else { None }
    }

    fn begin_rebalance(&mut self, cx: &Context<'_>, owned: &mut OwnedPartitions) {
        self.phase = Phase::Revoking;
        owned.unsettle(cx);
        if !cx.settings.heap.group.is_cooperative() {
            owned.revoke_except(cx, &Partitions::new());
        }
    }

    /// Has the member sync, or step down if it leads and `omission` keeps it from assigning another member's topic.
    fn end_assigning(&mut self, cx: &mut Context<'_>, owned: &mut OwnedPartitions, omission: Option<Error>) {
        if omission.is_some() && !mem::replace(&mut self.has_stepped_down, true) {
            owned.lose(cx, "this member cannot lead");
            self.phase = Phase::SteppingDown;
        } else {
            self.leader.fix_counts(cx);
            self.has_reported_omission = omission.inspect(|&error| cx.report(error)).is_some();
            self.phase = Phase::Syncing;
        }
    }

    fn write_join(&self, cx: &Context<'_>, owned: &OwnedPartitions, api: Api, out: &mut Writer<'_>) {
        let settings = &cx.settings.heap.group;
        let topics = cx.settings.topics().map(String::from).collect();
        let mut subscription = MemberSubscription { topics, owned: Vec::new(), generation: -1 };
        if settings.is_cooperative() && self.has_id() {
            let named = owned.by_topic().into_iter().map(|(topic, indexes)| (cx.topic_name(topic).into(), indexes));
            subscription.owned = named.collect();
            subscription.generation = self.generation;
        }
        let request = join_group::Request {
            api,
            member: identity(cx, (self.generation, &self.member_id)),
            session_timeout: cx.settings.heap.session_timeout,
            rebalance_timeout: settings.max_poll_interval(),
            assignors: &Vec::from_iter(settings.assignors().iter().map(|assignor| assignor.name())),
            subscription: &subscription,
        };
        request.write(out);
    }

    /// Gives `None` if the group has chosen an assignor that this member has not offered.
    fn take_joined(&mut self, cx: &mut Context<'_>, reply: join_group::Reply) -> Option<()> {
        let assignor = *cx.settings.heap.group.assignors().iter().find(|it| it.name() == reply.assignor)?;
        self.phase = Phase::Assigning { deadline: cx.now() + METADATA_WAIT };
        self.leader = GroupLeader::new(cx, assignor, reply.members, &reply.member_id);
        self.member_id = reply.member_id;
        self.generation = reply.generation;
        self.has_reported_omission = false;
        Some(())
    }

    /// Gives `None` if a partition's index is out of range.
    fn take_assignment(&mut self, cx: &Context<'_>, owned: &mut OwnedPartitions, assignment: Assignment) -> Option<()> {
        let mut target = Partitions::new();
        for (name, indexes) in &assignment.partitions {
            let Some(topic) = cx.settings.find(name.as_bytes()) else { continue };
            target.extend(partitions_of(topic, indexes)?);
        }
        // In a generation between the two, another member may have read the partitions that come back.
        let is_next = matches!(self.generation.wrapping_sub(self.assigned_generation), 0 | 1);
        let nothing = Partitions::new();
        owned.release_revoked(cx, if is_next { &target } else { &nothing });
        owned.add(cx, &target);
        if owned.revoke_except(cx, &target) {
            self.phase = Phase::Revoking;
        } else {
            self.phase = Phase::Stable;
            owned.settle(cx, self.leader.is_cooperative());
        }
        self.needs_rejoin |= assignment.must_rejoin;
        self.assigned_generation = self.generation;
        self.must_sync_to_commit = false;
        self.has_stepped_down = false;
        self.leader.forget_members();
        Some(())
    }

    /// Acts on `code` if it says that the group is rebalancing, or has done so without this member. Gives whether it does.
    fn take_rebalance_error(&mut self, cx: &Context<'_>, owned: &mut OwnedPartitions, code: ErrorCode) -> bool {
        match (code, self.phase) {
            (ErrorCode::REBALANCE_IN_PROGRESS, Phase::Stable) => self.begin_rebalance(cx, owned),
            (ErrorCode::REBALANCE_IN_PROGRESS, Phase::Revoking) => {}
            (ErrorCode::REBALANCE_IN_PROGRESS, _) => self.phase = Phase::Joining,
            (ErrorCode::ILLEGAL_GENERATION | ErrorCode::UNKNOWN_MEMBER_ID | ErrorCode::FENCED_INSTANCE_ID, _) => {
                owned.lose(cx, "the group has gone on without this member");
                self.phase = Phase::Joining;
                if code != ErrorCode::ILLEGAL_GENERATION {
                    self.member_id.clear();
                }
                if code == ErrorCode::FENCED_INSTANCE_ID {
                    // The rival may be one of this member's own joins that was held up, so the member tries again.
                    self.join_at = cx.now() + cx.settings.heap.session_timeout;
                    cx.report(Error::Unavailable(Cause::Broker(code)));
                }
            }
            _ => return false,
        }
        true
    }
}

impl Protocol for ClassicProtocol {
    fn poll(
        &mut self,
        cx: &mut Context<'_>,
        owned: &mut OwnedPartitions,
        mut for_offsets: Option<Request>,
        intent: Intent,
    ) -> Option<Request> {
        match (intent, for_offsets) {
            (Intent::Read, _) => {}
            (Intent::Close, Some(_)) if self.must_sync_to_commit => {}
            (Intent::Close, Some(_)) => return for_offsets,
            _ => return if self.has_to_leave() { self.choose(GroupRequest::Leave) } else { None },
        }
        let GroupTopics { are_known, have_changed, omitted } = self.leader.follow_topics(cx);
        let is_outdated = self.needs_rejoin || have_changed || omitted.is_some() && !self.has_reported_omission;
        match self.phase {
            Phase::Assigning { deadline } if are_known || cx.is_past_or_arm(deadline) => {
                let omission = omitted.map(|(topic, error)| {
                    emit!(warn, "cannot lead group {}, which also reads {}: {}", cx.settings.group_id(), topic, error);
                    error
                });
                self.end_assigning(cx, owned, omission);
            }
            Phase::Stable if is_outdated => self.begin_rebalance(cx, owned),
            _ => {}
        }
        match self.phase {
            Phase::Joining => return self.join(cx),
            Phase::Assigning { .. } => return None,
            Phase::SteppingDown => return self.choose(GroupRequest::Leave),
            Phase::Syncing => return self.choose(GroupRequest::Sync),
            Phase::Stable => {}
            Phase::Revoking => match owned.poll_revocation(cx) {
                Progress::AwaitsApplication => {}
                Progress::AwaitsCommit => for_offsets = Some(Request::OffsetCommit),
                Progress::Done => {
                    if cx.settings.heap.group.is_cooperative() {
                        owned.release_revoked(cx, &Partitions::new());
                    }
                    return self.join(cx);
                }
            },
        }
        if cx.is_past_or_arm(self.heartbeat_at) { self.choose(GroupRequest::Heartbeat) } else { for_offsets }
    }

    fn write(&mut self, cx: &mut Context<'_>, parts: Parts<'_>, link: usize, out: &mut Outgoing) -> bool {
        let versions = cx.client.links.get(link).versions.consumer.group;
        if self.is_static && !versions.has_static_members {
            parts.coordinator.refused(cx, ErrorCode::UNSUPPORTED_VERSION);
            cx.producer().shared.wake_runner();
            return false;
        }
        let member = identity(cx, (self.generation, &self.member_id));
        let (api, wait) = match self.request {
            GroupRequest::Join => (versions.join_group(), JOIN_WAIT),
            GroupRequest::Sync => (sync_group::api(member), JOIN_WAIT),
            GroupRequest::Heartbeat => (heartbeat::api(member), Span(0)),
            GroupRequest::Leave => (leave_group::API, Span(0)),
        };
        self.in_flight = Some((api, cx.now()));
        self.needs_rejoin &= self.request != GroupRequest::Join;
        let assignments = if self.request == GroupRequest::Sync { self.leader.assignments() } else { Vec::new() };
        write_request(cx, link, (api, wait), out, &|cx, out| {
            let member = identity(cx, (self.generation, &self.member_id));
            match self.request {
                GroupRequest::Join => self.write_join(cx, parts.owned, api, out),
                GroupRequest::Sync => sync_group::write(out, member, &assignments),
                GroupRequest::Heartbeat => heartbeat::write(out, member),
                GroupRequest::Leave => leave_group::write(out, member),
            }
        })
    }

    fn take_reply(&mut self, cx: &mut Context<'_>, Parts { owned, coordinator }: Parts<'_>, body: &[u8]) -> Option<()> {
        let (api, sent_at) = self.in_flight?;
        // The coordinator starts the session anew when it answers. It answers at once, unless it waits for the group.
        let seen_at = if self.waits_for_group() { cx.now() } else { sent_at };
        let reply = &mut group::decoder(body, api.encoding);
        let code = group::read_status(reply)?;
        let mut is_refused = false;
        match (self.request, code) {
            (GroupRequest::Leave, _) if !code.is_retriable() => {
                self.member_id.clear();
                self.phase = Phase::Joining;
            }
            (GroupRequest::Join, ErrorCode::MEMBER_ID_REQUIRED) if !self.has_id() => {
                self.member_id = join_group::read(reply, api)?.member_id;
            }
            (GroupRequest::Join, ErrorCode::NONE) => self.take_joined(cx, join_group::read(reply, api)?)?,
            (GroupRequest::Sync, ErrorCode::NONE) => self.take_assignment(cx, owned, sync_group::read(reply)?)?,
            (_, ErrorCode::NONE) => {}
            // Nothing but a pause keeps these from coming again at once.
            (GroupRequest::Join, ErrorCode::UNKNOWN_MEMBER_ID) if !self.has_id() => is_refused = true,
            (GroupRequest::Join, ErrorCode::ILLEGAL_GENERATION) => is_refused = true,
            _ => is_refused = !self.take_rebalance_error(cx, owned, code),
        }
        if is_refused {
            self.request_lost();
            coordinator.refused(cx, code);
        } else {
            let session_timeout = cx.settings.heap.session_timeout;
            self.in_flight = None;
            self.heartbeat_at = cx.now() + cx.settings.heap.group.heartbeat_interval(session_timeout);
            owned.extend_session(seen_at + session_timeout);
            coordinator.answered();
        }
        Some(())
    }

    fn request_lost(&mut self) {
        self.in_flight = None;
        // The group may have moved on, and only a join finds that out for certain.
        if self.request == GroupRequest::Sync {
            self.phase = Phase::Joining;
        }
    }

    fn take_commit_error(
        &mut self,
        cx: &mut Context<'_>,
        owned: &mut OwnedPartitions,
        code: ErrorCode,
    ) -> CommitVerdict {
        let has_moved_on = matches!(code, ErrorCode::REBALANCE_IN_PROGRESS | ErrorCode::ILLEGAL_GENERATION);
        if has_moved_on && !matches!(self.phase, Phase::Stable | Phase::Revoking) {
            self.must_sync_to_commit = true;
            CommitVerdict::Retry
        } else if self.take_rebalance_error(cx, owned, code) {
            CommitVerdict::Overtaken
        } else {
            CommitVerdict::Refused
        }
    }

    fn restart(&mut self) {
        self.phase = Phase::Joining;
        self.needs_rejoin = true;
    }

    fn resubscribe(&mut self) {
        self.needs_rejoin = true;
    }

    fn generation_and_id(&self) -> (i32, &str) {
        (self.assigned_generation, &self.member_id)
    }

    fn has_to_leave(&self) -> bool {
        // The group keeps a static member's partitions for it, until its session ends.
        !self.is_static && (self.has_id() || self.waits_for_group())
    }

    fn waits_for_group(&self) -> bool {
        self.in_flight.is_some() && matches!(self.request, GroupRequest::Join | GroupRequest::Sync)
    }

    fn can_close_without_reply(&self) -> bool {
        // A member cannot leave without its id, and only the reply to its first join gives that.
        self.has_id() && !self.must_sync_to_commit
    }
}
