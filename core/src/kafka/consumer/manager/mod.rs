//! The runner's side of a consumer. It does no I/O and reads no clock.
//!
//! [`ConsumerManager`] is a [`RequestManager`]. In each turn it polls its parts, and they reserve links for their
//! requests. When a link is free, the part that reserved it writes its request, and later reads the reply.
//!
//! | part | requests |
//! |---|---|
//! | [`metadata`] | none of its own; it has the client ask for Metadata |
//! | [`list_offsets`] | ListOffsets |
//! | [`epoch_check`] | OffsetForLeaderEpoch |
//! | [`fetcher`] | Fetch, whose reply a [`Download`] reads |
//! | [`coordinator`] | FindCoordinator |
//! | [`commit`] | OffsetFetch and OffsetCommit |
//! | [`txn_commit`] | TxnOffsetCommit, in place of OffsetCommit |
//! | [`membership`] | JoinGroup, SyncGroup, Heartbeat and LeaveGroup, or ConsumerGroupHeartbeat |
//!
//! A new request needs a variant in [`Request`] and in [`InFlight`]. The compiler then shows where to route it.

mod commit;
mod context;
mod coordinator;
mod download;
mod epoch_check;
#[cfg_attr(not(heap), path = "no_fetch_session.rs")]
mod fetch_session;
mod fetcher;
mod followers;
mod leases;
mod list_offsets;
#[cfg_attr(not(heap), path = "no_membership.rs")]
mod membership;
mod metadata;
mod partition_list;
mod partitions;
mod request;
mod txn_commit;

use commit::CommitManager;
use context::Context;
use coordinator::CoordinatorManager;
pub(super) use download::Download;
use fetcher::Fetcher;
pub(super) use fetcher::{FetchAllocator, SHORT_WAIT, comes_sooner};
pub(super) use leases::ConnectionLease;
use leases::{Leases, Role};
use membership::MembershipManager;
use metadata::ConsumerMetadata;
use partitions::Rounds;
use request::{InFlight, Request};
use txn_commit::TxnCommitManager;

use super::subscription_state::{CommitStatus, SharedState};
use super::topic_names::TopicNames;
use super::{Subscription, linked};
use crate::common::link::Outgoing;
use crate::common::linked::tracks_cluster;
use crate::common::storage::{Stack, Table};
use crate::common::time::Span;
use crate::kafka::client::{Client, ClosedLink, MetadataUpdate, Refusal};
use crate::kafka::request_manager::{Attached, PollContext, RequestManager, RequestManagers};
use crate::kafka::wire::Decoder;
use crate::{Cause, Error, Instant, Topic};

/// The memory that a [`ConsumerManager`] is given.
pub(super) struct ManagerMemory {
    /// The subscription's topics, in its order.
    pub topics: Table<Topic>,
    pub leases: Table<ConnectionLease>,
    pub downloads: Stack<Download>,
    /// It is `None` unless the memory can grow.
    pub allocator: Option<FetchAllocator>,
}

pub(super) struct ConsumerManager {
    rest: RequestManagers,
    inputs: Inputs,
    leases: Leases,
    metadata: ConsumerMetadata,
    fetcher: Fetcher,
    coordinator: CoordinatorManager,
    commits: CommitManager,
    txn_commits: TxnCommitManager,
    membership: MembershipManager,
    rounds: Rounds,
    /// The command latency, unless records are to come at once.
    pub latency: Option<Span>,
}

/// What a [`Context`] borrows from the manager.
struct Inputs {
    settings: Subscription,
    state: SharedState,
    /// These handles keep the producer from forgetting the topics.
    topics: Table<Topic>,
}

impl Inputs {
    fn context<'a>(&'a self, client: &'a mut Client) -> Context<'a> {
        Context { client, settings: &self.settings, state: &self.state, topics: &self.topics, is_stalled: false }
    }
}

impl ConsumerManager {
    pub fn new(settings: Subscription, state: SharedState, memory: ManagerMemory, latency: Option<Span>) -> Self {
        Self {
            rest: RequestManagers::default(),
            membership: MembershipManager::new(&settings),
            inputs: Inputs { settings, state, topics: memory.topics },
            leases: Leases::new(memory.leases),
            metadata: ConsumerMetadata::default(),
            fetcher: Fetcher::new(memory.allocator, memory.downloads),
            coordinator: CoordinatorManager::default(),
            commits: CommitManager::default(),
            txn_commits: TxnCommitManager::default(),
            rounds: Rounds::default(),
            latency,
        }
    }

    /// The subscription's topics, in its order.
    pub fn topics(&self) -> &[Topic] {
        &self.inputs.topics
    }

    /// Takes in the topics that a pattern has `added`, and the `names` of all, and tells the group.
    pub fn resubscribe(&mut self, names: TopicNames, added: impl IntoIterator<Item = Topic>) {
        added.into_iter().for_each(|topic| _ = self.inputs.topics.push(topic));
        self.inputs.settings.topics = names;
        self.membership.resubscribe();
    }

    /// Reserves the next request for the coordinator. Gives whether the consumer is stalled.
    fn poll_group(&mut self, client: &mut Client, is_closing: bool) -> bool {
        let cx = &mut self.inputs.context(client);
        self.coordinator.begin_turn(cx);
        self.membership.begin_turn(cx, is_closing);
        let mut for_offsets = self.commits.poll(cx, is_closing);
        if cx.settings.is_transactional() {
            for_offsets = self.txn_commits.poll(cx, for_offsets.filter(|&request| request == Request::OffsetFetch));
        }
        // The coordinator gets one request at a time.
        if !self.leases.any(|lease| lease.role == Role::Coordinator && lease.in_flight.is_some())
            && let Some(request) = self.membership.poll(cx, for_offsets)
        {
            self.coordinator.reserve(cx, &mut self.leases, request);
        }
        cx.is_stalled
    }

    /// Closes the links that a closing consumer does not need. Gives whether the close is over.
    fn poll_close(&mut self, client: &mut Client, deadline: Instant) -> bool {
        let cx = &mut self.inputs.context(client);
        let is_late = cx.state.lock(|state| state.closed) || cx.is_past_or_arm(deadline);
        let has_to_leave = self.membership.has_to_leave();
        let is_closed = cx.state.lock(|state| {
            if !state.closed && (is_late || !has_to_leave && state.commit != CommitStatus::Pending) {
                state.closed = true;
                state.failed_to_leave = has_to_leave;
                state.wakes_handle = true;
            }
            state.closed
        });
        let abandons_group_request = self.membership.should_abandon_request(is_closed);
        self.leases.hang_up(cx.client, |lease| {
            lease.is_dedicated && (is_closed || lease.role == Role::Leader)
                || abandons_group_request && matches!(lease.in_flight, Some(InFlight::Group))
        });
        is_closed
    }

    /// The brokers are those of another cluster, which knows neither this member nor its offsets.
    fn leave_cluster(&mut self, client: &mut Client) {
        let cx = &mut self.inputs.context(client);
        self.leases.hang_up(cx.client, |lease| lease.in_flight.is_some());
        self.leases.iter_mut().for_each(|lease| lease.due = None);
        self.fetcher.forget_sessions();
        (self.coordinator, self.commits, self.rounds) = Default::default();
        // This comes before the partitions are lost, so that it can fail the commit that they were part of.
        cx.state.lock(|state| state.leave_cluster(cx.settings));
        self.membership.leave_cluster(cx);
    }

    /// Takes in what has arrived of the reply to `request`.
    fn read_reply(
        &mut self,
        client: &mut Client,
        request: &mut InFlight,
        decoder: &mut Decoder<'_>,
    ) -> Result<(), Cause> {
        let cx = &mut self.inputs.context(client);
        let coordinator = &mut self.coordinator;
        match request {
            InFlight::Fetch(reply, download) => self.fetcher.receive(cx, reply, download, decoder),
            InFlight::ListOffsets(reply) => list_offsets::receive(cx, reply, decoder),
            InFlight::OffsetForLeaderEpoch(reply) => epoch_check::receive(cx, reply, decoder),
            _ if !linked::GROUPS.is_linked() => Ok(()),
            InFlight::FindCoordinator => coordinator.receive(cx, &self.leases, decoder),
            InFlight::OffsetFetch(reply, committed) => {
                CommitManager::receive_offset_fetch(cx, coordinator, reply, committed, decoder)
            }
            InFlight::OffsetCommit(reply) => {
                commit::receive(cx, coordinator, reply, decoder, |cx, coordinator, tp, code| {
                    if cx.settings.is_transactional() {
                        txn_commit::fail(cx, code);
                    } else {
                        commit::fail(cx, coordinator, &mut self.membership, tp, code);
                    }
                })
            }
            InFlight::Group => self.membership.receive(cx, coordinator, decoder),
        }
    }

    /// Ends a request that has been answered, or has been lost with its link.
    fn end_request(&mut self, client: &mut Client, link: usize, request: InFlight, end: RequestEnd) {
        let state = &self.inputs.state;
        match (request, end) {
            (InFlight::Fetch(_, download), _) => {
                return self.fetcher.end_fetch(&self.inputs.context(client), link, download, end == RequestEnd::Lost);
            }
            (InFlight::Group, RequestEnd::Lost) => return self.membership.request_lost(),
            (InFlight::Group | InFlight::FindCoordinator, _) => return,
            (InFlight::OffsetFetch(..), RequestEnd::Lost) => state.lock(CommitManager::offset_fetch_lost),
            (InFlight::ListOffsets(_) | InFlight::OffsetForLeaderEpoch(_), _) => {}
            (InFlight::OffsetCommit(_), _) if self.inputs.settings.is_transactional() => {
                txn_commit::end_request(&self.inputs.context(client), end == RequestEnd::Lost);
            }
            (InFlight::OffsetFetch(..) | InFlight::OffsetCommit(_), _) => {}
        }
        state.lock(|state| {
            state.end_request(
                link,
                if let RequestEnd::Answered { retry_at } = end { retry_at } else { Instant::ORIGIN },
            );
            state.wakes_handle = true;
        });
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum RequestEnd {
    /// The partitions whose offsets the reply has not given are asked for again at `retry_at`.
    Answered {
        retry_at: Instant,
    },
    Lost,
}

impl Attached for ConsumerManager {
    fn rest(&mut self) -> &mut RequestManagers {
        &mut self.rest
    }
}

impl RequestManager for ConsumerManager {
    fn advance(&mut self, poll: &mut PollContext<'_>) -> bool {
        self.leases.begin_turn(poll.offline);
        let cx = &mut self.inputs.context(poll.client);
        if let Some(cause) = poll.refusal.and_then(Refusal::general_cause) {
            cx.report(Error::Unavailable(cause));
        }
        let (close_by, was_closed) = cx.state.lock(|state| (state.close_by, state.closed));
        self.fetcher.rests = self.latency.is_some();
        self.fetcher.begin_turn(cx, &mut self.leases, poll.producing, close_by.is_none() && !poll.offline);
        // A suspended producer sets no timer. The round that has come due meanwhile begins when it resumes.
        let is_resting = self.latency.is_some_and(|latency| poll.offline || self.rounds.poll(cx, latency));
        let is_reading = close_by.is_none() && !is_resting;
        if is_reading {
            self.metadata.poll(cx);
        }
        let mut is_stalled = false;
        if cx.settings.has_group() && !was_closed {
            is_stalled |= self.poll_group(poll.client, close_by.is_some());
        }
        let is_closed = close_by.is_some_and(|deadline| self.poll_close(poll.client, deadline));
        if is_reading {
            is_stalled |= partitions::poll(&mut self.inputs.context(poll.client), &mut self.leases, &mut self.fetcher);
        }
        poll.result.stalled |= is_stalled;
        poll.result.progress |= self.inputs.state.lock(|state| {
            state.stalled = is_stalled || poll.offline;
            core::mem::take(&mut state.wakes_handle)
        });
        !is_closed || self.leases.any(ConnectionLease::is_in_use)
    }

    fn write(&mut self, client: &mut Client, link: usize, out: &mut Outgoing) -> bool {
        let cx = &mut self.inputs.context(client);
        if linked::GROUPS.is_linked() {
            self.coordinator.reserve_lookup(cx, &mut self.leases, link);
        }
        let Some(lease) = self.leases.on_link(link) else { return false };
        let Some(request) = lease.due.take().filter(|_| cx.client.takes_managed_request(link)) else { return false };
        if request == Request::Fetch {
            out.reserve(self.fetcher.room_needed(cx));
        }
        let writer = &mut out.split().0;
        lease.in_flight = match request {
            Request::Fetch => self.fetcher.write(cx, link, lease.broker, lease.is_dedicated, writer),
            Request::ListOffsets => list_offsets::write(cx, link, lease.broker, writer),
            Request::OffsetForLeaderEpoch => epoch_check::write(cx, link, lease.broker, writer),
            _ if !linked::GROUPS.is_linked() => None,
            Request::FindCoordinator => CoordinatorManager::write(cx, link, writer),
            Request::OffsetFetch => CommitManager::write_offset_fetch(cx, link, writer),
            Request::OffsetCommit if cx.settings.is_transactional() => {
                txn_commit::write(cx, &self.membership, link, writer)
            }
            Request::OffsetCommit => CommitManager::write_commit(cx, &self.membership, link, writer),
            Request::Group => self.membership.write(cx, &mut self.coordinator, link, out).then_some(InFlight::Group),
        };
        lease.in_flight.is_some()
    }

    fn receive(&mut self, client: &mut Client, link: usize, reply: &mut Decoder<'_>) -> bool {
        let Some(mut request) = self.leases.on_link(link).and_then(|lease| lease.in_flight.take()) else {
            return false;
        };
        let read = self.read_reply(client, &mut request, reply);
        client.note_managed_reply(link);
        let is_answered = read.is_ok() && reply.is_finished();
        if is_answered {
            let retry_at = client.now() + client.context.config.retry_backoff.first;
            self.end_request(client, link, request, RequestEnd::Answered { retry_at });
        } else if let Some(lease) = self.leases.on_link(link) {
            lease.in_flight = Some(request);
        }
        read.unwrap_or_else(|cause| reply.fail(cause));
        true
    }

    fn update_metadata(&mut self, client: &mut Client, update: MetadataUpdate) {
        match update {
            MetadataUpdate::NewCluster if tracks_cluster() => self.leave_cluster(client),
            MetadataUpdate::Topic { .. } | MetadataUpdate::NewCluster => {}
            MetadataUpdate::Leader { topic, partition, leader } => {
                metadata::set_leader(&mut self.inputs.context(client), topic, partition, leader);
            }
            MetadataUpdate::BrokerGone(broker) => {
                self.inputs.state.lock(|state| metadata::forget_leader(state, broker))
            }
        }
    }

    fn closed(&mut self, client: &mut Client, &ClosedLink { link, .. }: &ClosedLink) {
        if let Some(request) = self.leases.remove(link).and_then(|lease| lease.in_flight) {
            self.end_request(client, link, request, RequestEnd::Lost);
        }
    }
}
