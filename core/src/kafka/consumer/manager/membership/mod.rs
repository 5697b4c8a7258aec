//! Being a member of a group: joining, leading if chosen, heartbeats, and giving partitions back.
//!
//! This is the classic group protocol with eager rebalancing. The rest of the consumer knows only the public methods of
//! [`MembershipManager`], and none of the protocol's requests.
//!
//! The runner does all of it, so heartbeats go on while the application is busy.

mod assignor;
mod leader;

use alloc::string::String;
use alloc::vec::Vec;
use core::mem;

use leader::{GroupLeader, GroupMetadata};

use super::context::Context;
use super::coordinator::CoordinatorManager;
use super::request::Request;
use crate::common::codec::Writer;
use crate::common::logging::emit;
use crate::common::time::Span;
use crate::kafka::consumer::partition_state::{FetchPosition, PartitionState, TopicPartition, UNKNOWN};
use crate::kafka::wire::Decoder;
use crate::kafka::wire::consumer::group::sync_group::{self, Assignment};
use crate::kafka::wire::consumer::group::{self, heartbeat, join_group, leave_group};
use crate::{Cause, ErrorCode, Instant};

const MAX_HEARTBEAT_INTERVAL: Span = Span::seconds(3);
/// How long the group waits for this member to rejoin.
const REBALANCE_TIMEOUT: Span = Span::seconds(60);
/// How long a rebalance waits for the current record, and then again for the last commit.
const REVOKE_WAIT: Span = Span::seconds(10);
/// A join is answered once every member has rejoined. A Java member may take five minutes to do so.
const JOIN_WAIT: Span = Span::seconds(300);
/// How long a leader waits for a topic's metadata. If that comes later, the leader assigns again.
const METADATA_WAIT: Span = Span::seconds(2);

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum MemberState {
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
    /// The member is giving its partitions back.
    Revoking {
        since: Instant,
        has_begun_commit: bool,
    },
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
pub(super) struct MembershipManager {
    state: MemberState,
    /// It is empty until the coordinator has given one.
    member_id: String,
    generation: i32,
    heartbeat_at: Instant,
    leader: GroupLeader,
    /// The member has stepped down since the last assignment. Doing so again could keep the group from ever settling.
    has_stepped_down: bool,
    /// The application has been told that this generation's assignment leaves out a topic.
    has_reported_omission: bool,
    /// The request that is due or in flight.
    request: GroupRequest,
    is_in_flight: bool,
    /// The bytes of the reply so far.
    reply: Vec<u8>,
}

impl MembershipManager {
    /// Chooses the next request for the coordinator. `for_offsets` is the one that the commit manager wants.
    ///
    /// It must not be called while a request to the coordinator is in flight.
    pub fn poll(&mut self, cx: &mut Context<'_>, for_offsets: Option<Request>, is_closing: bool) -> Option<Request> {
        if is_closing {
            return if for_offsets.is_none() && self.has_id() { self.choose(GroupRequest::Leave) } else { for_offsets };
        }
        let GroupMetadata { is_complete, has_changed, omitted } = self.leader.follow_topics(cx);
        match self.state {
            MemberState::Joining => return self.choose(GroupRequest::Join),
            MemberState::Assigning { deadline } if !is_complete && !cx.is_past_or_arm(deadline) => return None,
            MemberState::Assigning { .. } => {
                let error = omitted.map(|(topic, error)| {
                    emit!(warn, "cannot lead group {}, which also reads {}: {}", cx.settings.group_id(), topic, error);
                    error
                });
                if error.is_some() && !mem::replace(&mut self.has_stepped_down, true) {
                    self.state = MemberState::SteppingDown;
                    return self.choose(GroupRequest::Leave);
                }
                self.leader.fix_counts(cx);
                self.has_reported_omission = error.inspect(|&error| cx.report(error)).is_some();
                self.state = MemberState::Syncing;
                return self.choose(GroupRequest::Sync);
            }
            MemberState::SteppingDown => return self.choose(GroupRequest::Leave),
            MemberState::Syncing => return self.choose(GroupRequest::Sync),
            MemberState::Stable if has_changed || omitted.is_some() && !self.has_reported_omission => {
                self.begin_revoking(cx);
            }
            MemberState::Stable | MemberState::Revoking { .. } => {}
        }
        let mut next = for_offsets;
        if let MemberState::Revoking { since, has_begun_commit } = self.state
            && (cx.state.lock(|state| state.current_record.is_none()) || cx.is_past_or_arm(since + REVOKE_WAIT))
        {
            self.state = MemberState::Revoking { since, has_begun_commit: true };
            let needs_commit = cx.state.lock(|state| {
                if !has_begun_commit && cx.settings.auto_commits() {
                    state.begin_commit();
                }
                state.poll_commit()
            });
            if !needs_commit || cx.is_past_or_arm(since + REVOKE_WAIT + REVOKE_WAIT) {
                self.give_up_partitions(cx);
                return self.choose(GroupRequest::Join);
            }
            next = Some(Request::OffsetCommit);
        }
        if cx.is_past_or_arm(self.heartbeat_at) { self.choose(GroupRequest::Heartbeat) } else { next }
    }

    /// Writes the request that [`Self::poll`] has chosen.
    pub fn write(&mut self, cx: &mut Context<'_>, link: usize, out: &mut Writer<'_>) -> bool {
        let (api, wait) = match self.request {
            GroupRequest::Join => (cx.client.links.get(link).versions.consumer.group.join_group(), JOIN_WAIT),
            GroupRequest::Sync => (sync_group::API, JOIN_WAIT),
            GroupRequest::Heartbeat => (heartbeat::API, Span(0)),
            GroupRequest::Leave => (leave_group::API, Span(0)),
        };
        self.is_in_flight = cx.write_request(link, api, wait, out, &mut |cx, out| {
            let (group_id, generation_id, member_id) =
                (cx.settings.group_id(), self.generation, self.member_id.as_str());
            match self.request {
                GroupRequest::Join => {
                    let session_timeout = cx.settings.heap.session_timeout;
                    join_group::Request { group_id, session_timeout, rebalance_timeout: REBALANCE_TIMEOUT, member_id }
                        .write(out, cx.settings.topics());
                }
                GroupRequest::Sync => {
                    let assignments = &self.leader.assignments();
                    sync_group::Request { group_id, generation_id, member_id, assignments }.write(out);
                }
                GroupRequest::Heartbeat => heartbeat::Request { group_id, generation_id, member_id }.write(out),
                GroupRequest::Leave => leave_group::Request { group_id, member_id }.write(out),
            }
            true
        });
        self.is_in_flight
    }

    /// Collects the reply, and acts on it once it is whole.
    pub fn receive(
        &mut self,
        cx: &mut Context<'_>,
        coordinator: &mut CoordinatorManager,
        decoder: &mut Decoder<'_>,
    ) -> Result<(), Cause> {
        if let Some(body) = group::collect(decoder, &mut self.reply) {
            self.take_reply(cx, coordinator, &mut group::decoder(&body)).ok_or(Cause::Malformed)?;
            self.is_in_flight = false;
        }
        Ok(())
    }

    /// The link of the request in flight has closed.
    pub fn request_lost(&mut self) {
        self.is_in_flight = false;
        self.reply = Vec::new();
        // The group may have moved on, and only a join finds that out for certain.
        if self.request == GroupRequest::Sync {
            self.state = MemberState::Joining;
        }
    }

    /// Acts on `code` if it says that the group is rebalancing or has done so. Gives whether it does.
    pub fn take_rebalance_error(&mut self, cx: &Context<'_>, code: ErrorCode) -> bool {
        match (code, self.state) {
            (ErrorCode::REBALANCE_IN_PROGRESS, MemberState::Stable) => self.begin_revoking(cx),
            (ErrorCode::REBALANCE_IN_PROGRESS, MemberState::Revoking { .. }) => {}
            (ErrorCode::REBALANCE_IN_PROGRESS | ErrorCode::ILLEGAL_GENERATION, _) => self.give_up_partitions(cx),
            (ErrorCode::UNKNOWN_MEMBER_ID, _) if self.has_id() => {
                self.member_id.clear();
                self.give_up_partitions(cx);
            }
            // The reply to a commit repeats the code for each partition.
            (ErrorCode::UNKNOWN_MEMBER_ID, _) => {}
            _ => return false,
        }
        true
    }

    /// The generation and the member id that a commit carries.
    pub fn generation_and_id(&self) -> (i32, &str) {
        (if self.has_id() { self.generation } else { -1 }, &self.member_id)
    }

    /// Whether the coordinator may count this consumer among the group's members.
    pub fn may_be_member(&self) -> bool {
        self.has_id() || self.waits_for_group()
    }

    /// Whether a consumer that is closing should hang up rather than wait for the reply.
    pub fn should_abandon_request(&self, is_closed: bool) -> bool {
        // A member cannot leave without its id, and only the reply to its first join gives that.
        self.waits_for_group() && (is_closed || self.has_id())
    }

    fn has_id(&self) -> bool {
        !self.member_id.is_empty()
    }

    /// Whether a request is in flight that the coordinator may hold until the other members have sent theirs.
    fn waits_for_group(&self) -> bool {
        self.is_in_flight && matches!(self.request, GroupRequest::Join | GroupRequest::Sync)
    }

    fn choose(&mut self, request: GroupRequest) -> Option<Request> {
        self.request = request;
        Some(Request::Group)
    }

    /// Gives `None` if the reply is malformed.
    fn take_reply(
        &mut self,
        cx: &mut Context<'_>,
        coordinator: &mut CoordinatorManager,
        decoder: &mut Decoder<'_>,
    ) -> Option<()> {
        let code = group::read_status(decoder)?;
        match (self.request, code) {
            (GroupRequest::Leave, _) if !code.is_retriable() => {
                self.member_id.clear();
                self.state = MemberState::Joining;
            }
            (GroupRequest::Join, ErrorCode::MEMBER_ID_REQUIRED) if !self.has_id() => {
                self.member_id = join_group::read(decoder)?.member_id;
            }
            (GroupRequest::Join, ErrorCode::NONE) => self.take_joined(cx, join_group::read(decoder)?),
            (GroupRequest::Sync, ErrorCode::NONE) => self.take_assignment(cx, &sync_group::read(decoder)?)?,
            (_, ErrorCode::NONE) => {}
            (GroupRequest::Join, ErrorCode::UNKNOWN_MEMBER_ID) if self.has_id() => self.member_id.clear(),
            (GroupRequest::Heartbeat | GroupRequest::Sync, _) if self.take_rebalance_error(cx, code) => {}
            (request, _) => {
                if request == GroupRequest::Sync {
                    self.state = MemberState::Joining;
                }
                coordinator.refused(cx, code);
                return Some(());
            }
        }
        self.heartbeat_at = cx.now() + Span(cx.settings.heap.session_timeout.0 / 3).min(MAX_HEARTBEAT_INTERVAL);
        coordinator.answered();
        Some(())
    }

    fn take_joined(&mut self, cx: &mut Context<'_>, reply: join_group::Reply) {
        self.state = MemberState::Assigning { deadline: cx.now() + METADATA_WAIT };
        self.leader = GroupLeader::new(cx, reply.members, &reply.member_id);
        self.member_id = reply.member_id;
        self.generation = reply.generation_id;
        self.has_reported_omission = false;
    }

    /// Gives `None` if a partition's index is out of range.
    fn take_assignment(&mut self, cx: &Context<'_>, assignment: &Assignment) -> Option<()> {
        for (name, partitions) in assignment {
            let Some(topic) = cx.settings.find(name.as_bytes()) else { continue };
            for &index in partitions {
                let partition = index.try_into().ok().filter(|&index| index < u16::MAX)?;
                cx.state.lock(|state| {
                    // A table that is too small is reported with the topic's metadata.
                    _ = state.grow(topic, partition + 1, FetchPosition::Unassigned);
                    if let Some(partition) = state.partition(TopicPartition { topic, partition }) {
                        partition.seek(FetchPosition::Committed);
                    }
                });
            }
            emit!(debug, "{} partitions of {} are assigned", partitions.len(), name.as_str());
        }
        cx.state.lock(|state| {
            state.assigned = true;
            state.wakes_handle = true;
        });
        self.leader.forget_members();
        self.has_stepped_down = false;
        self.state = MemberState::Stable;
        Some(())
    }

    fn begin_revoking(&mut self, cx: &Context<'_>) {
        self.state = MemberState::Revoking { since: cx.now(), has_begun_commit: false };
        cx.state.lock(|state| state.revoking = true);
    }

    fn give_up_partitions(&mut self, cx: &Context<'_>) {
        cx.state.lock(|state| {
            let is_uncommitted = |it: &PartitionState| it.finished != UNKNOWN && it.finished != it.committed;
            state.progress_lost |= state.partitions().iter().any(is_uncommitted);
            state.partitions().iter_mut().for_each(PartitionState::unassign);
            state.assigned = false;
            state.revoking = false;
            state.wakes_handle = true;
            state.poll_commit();
        });
        self.state = MemberState::Joining;
    }
}
