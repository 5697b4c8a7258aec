//! The consumer group protocol (KIP-848). The coordinator assigns the partitions, and heartbeats carry all of it.
//!
//! A reply may give a new *target*. The member first revokes the partitions that the target lacks, and then takes the
//! new ones. Its next heartbeat says what it has, and only then does the coordinator pass a partition on.

use alloc::collections::BTreeMap;
use alloc::string::String;

use super::owned::{OwnedPartitions, Partitions, Progress, partitions_of};
use super::protocol::{Intent, Parts, Protocol, identity, write_request};
use crate::common::ledger::Access;
use crate::common::link::Outgoing;
use crate::common::time::Span;
use crate::kafka::consumer::manager::context::Context;
use crate::kafka::consumer::manager::request::{CommitVerdict, Request};
use crate::kafka::wire::TopicUuid;
use crate::kafka::wire::consumer::group::consumer_group_heartbeat::{
    self, API, Details, JOIN, LEAVE, LEAVE_FOR_NOW, PartitionsById, Reply,
};
use crate::kafka::wire::consumer::group::{decoder, read_status};
use crate::{ErrorCode, Instant, Text};

/// The limits on the interval that a coordinator asks for. Kafka's default is 5 s.
const MIN_HEARTBEAT_INTERVAL: Span = Span(100);
const MAX_HEARTBEAT_INTERVAL: Span = Span::seconds(60);

#[derive(Default)]
pub(super) struct ConsumerProtocol {
    /// It is empty while the consumer is not a member.
    member_id: String,
    epoch: i32,
    /// The partitions that the member is to have, until it has all of them and no others.
    target: Option<PartitionsById>,
    /// The id under which each topic was assigned. The topic's metadata may be older or newer.
    topic_ids: BTreeMap<u16, TopicUuid>,
    /// The coordinator may not know the member's topics or partitions.
    has_news: bool,
    /// A commit waits for the epoch that a lost reply has given.
    is_epoch_stale: bool,
    /// The member has given up its partitions unasked. It leaves, so that the coordinator frees them, and joins anew.
    must_leave: bool,
    is_unsupported: bool,
    heartbeat_at: Instant,
    /// The heartbeat that is due or in flight leaves the group.
    is_leaving: bool,
    sent_at: Option<Instant>,
}

impl ConsumerProtocol {
    fn has_id(&self) -> bool {
        !self.member_id.is_empty()
    }

    fn heartbeat(&mut self, is_leaving: bool) -> Option<Request> {
        self.is_leaving = is_leaving;
        Some(Request::Group)
    }

    /// Takes the next step towards the target. Gives whether that is a commit.
    fn reconcile(&mut self, cx: &mut Context<'_>, owned: &mut OwnedPartitions) -> bool {
        if !owned.is_revoking() {
            let Some((target, is_whole)) = self.resolve_target(cx) else { return false };
            if !owned.revoke_except(cx, &target) {
                if is_whole || target != *owned.all() {
                    owned.add(cx, &target);
                    self.has_news = true;
                }
                if is_whole {
                    self.target = None;
                    owned.settle(cx, true);
                }
                return false;
            }
        }
        match owned.poll_revocation(cx) {
            Progress::AwaitsApplication => false,
            Progress::AwaitsCommit => true,
            Progress::Done => {
                owned.release_revoked(cx, &Partitions::new());
                self.has_news = true;
                self.reconcile(cx, owned)
            }
        }
    }

    /// Gives the target's partitions of the topics whose ids are known, and whether those are all.
    fn resolve_target(&mut self, cx: &mut Context<'_>) -> Option<(Partitions, bool)> {
        let (mut target, mut is_whole) = (Partitions::new(), true);
        for (id, indexes) in self.target.as_ref()? {
            let is_it = |topic: &u16| self.topic_ids.get(topic) == Some(id) || cx.topic_uuid(*topic) == Some(*id);
            match cx.state.topics().find(is_it) {
                Some(topic) => {
                    self.topic_ids.insert(topic, *id);
                    target.extend(partitions_of(topic, indexes).unwrap_or_default());
                }
                None => is_whole = false,
            }
        }
        if !is_whole {
            cx.is_stalled = true;
            for topic in cx.state.topics() {
                cx.outdate(topic);
                cx.client.follow_topic(cx.topic_id(topic));
            }
        }
        Some((target, is_whole))
    }

    fn details<'a>(&self, cx: &Context<'a>, owned: &OwnedPartitions) -> Details<'a> {
        let (settings, by_topic) = (&cx.settings.heap.group, owned.by_topic().into_iter());
        Details {
            rebalance_timeout: settings.max_poll_interval(),
            topics: cx.settings.topics().collect(),
            assignor: settings.remote_assignor.as_ref().map(Text::as_str),
            owned: by_topic.filter_map(|(topic, indexes)| Some((*self.topic_ids.get(&topic)?, indexes))).collect(),
        }
    }

    /// Gives `None` if the reply makes no sense.
    fn take_success(&mut self, cx: &Context<'_>, owned: &mut OwnedPartitions, reply: Reply) -> Option<()> {
        if !self.has_id() {
            self.member_id = reply.member_id;
            self.target = Some(PartitionsById::new());
        }
        (self.has_id() && reply.member_epoch >= JOIN).then_some(())?;
        self.epoch = reply.member_epoch;
        self.is_epoch_stale = false;
        // The reply to a heartbeat with details repeats the assignment.
        if let Some(assignment) = reply.assignment.filter(|it| self.target.is_some() || !self.is_owned(owned, it)) {
            self.target = Some(assignment);
            owned.unsettle(cx);
        }
        let interval = reply.heartbeat_interval.clamp(MIN_HEARTBEAT_INTERVAL, MAX_HEARTBEAT_INTERVAL);
        self.heartbeat_at = cx.now() + interval;
        // The broker keeps its session timeout to itself.
        owned.extend_session(self.sent_at? + cx.settings.heap.session_timeout.max(Span(3 * interval.0)));
        Some(())
    }

    fn is_owned(&self, owned: &OwnedPartitions, assignment: &PartitionsById) -> bool {
        let mut partitions = Partitions::new();
        for (id, indexes) in assignment {
            let Some((&topic, _)) = self.topic_ids.iter().find(|known| known.1 == id) else { return false };
            partitions.extend(partitions_of(topic, indexes).unwrap_or_default());
        }
        partitions == *owned.all()
    }

    /// Acts on `code` if it says that the group has gone on without this member. Gives whether it does.
    fn take_fencing(&mut self, cx: &Context<'_>, owned: &mut OwnedPartitions, code: ErrorCode) -> bool {
        use ErrorCode as Code;
        let is_fenced = matches!(code, Code::UNKNOWN_MEMBER_ID | Code::FENCED_MEMBER_EPOCH | Code::FENCED_INSTANCE_ID);
        if is_fenced {
            owned.lose(cx, "the group has gone on without this member");
            self.restart();
        }
        is_fenced
    }
}

impl Protocol for ConsumerProtocol {
    fn poll(
        &mut self,
        cx: &mut Context<'_>,
        owned: &mut OwnedPartitions,
        for_offsets: Option<Request>,
        intent: Intent,
    ) -> Option<Request> {
        match (intent, for_offsets) {
            _ if self.must_leave => self.heartbeat(true),
            (Intent::Read, _) => {
                let needs_commit = self.reconcile(cx, owned);
                if !self.has_id() || self.has_news || self.is_epoch_stale || cx.is_past_or_arm(self.heartbeat_at) {
                    self.heartbeat(false)
                } else if needs_commit {
                    Some(Request::OffsetCommit)
                } else {
                    for_offsets
                }
            }
            (Intent::Close, Some(_)) if self.is_epoch_stale => self.heartbeat(false),
            (Intent::Close, Some(_)) => for_offsets,
            _ if self.has_id() => self.heartbeat(true),
            _ => None,
        }
    }

    fn write(&mut self, cx: &mut Context<'_>, parts: Parts<'_>, link: usize, out: &mut Outgoing) -> bool {
        if !cx.client.links.get(link).versions.consumer.group.has_consumer_protocol {
            self.is_unsupported = true;
            cx.producer().shared.wake_runner();
            return false;
        }
        // Only a close has the group keep a static member's partitions. The member may also have to get back in at once.
        let is_closing = cx.state.lock(|state| state.close_by.is_some());
        let epoch = match self.is_leaving {
            true if is_closing && cx.settings.heap.group.instance_id.is_some() => LEAVE_FOR_NOW,
            true => LEAVE,
            false => self.epoch,
        };
        let has_details = !self.is_leaving && (self.has_news || self.is_epoch_stale || epoch == JOIN);
        let details = has_details.then(|| self.details(cx, parts.owned));
        let member = identity(cx, (epoch, &self.member_id));
        self.has_news = false;
        self.sent_at = Some(cx.now());
        write_request(cx, link, (API, Span(0)), out, &|_, out| {
            consumer_group_heartbeat::write(out, member, details.as_ref())
        })
    }

    fn take_reply(&mut self, cx: &mut Context<'_>, Parts { owned, coordinator }: Parts<'_>, body: &[u8]) -> Option<()> {
        let reply = &mut decoder(body, API.encoding);
        match read_status(reply)? {
            code if self.is_leaving && !code.is_retriable() => *self = Self::default(),
            ErrorCode::NONE => self.take_success(cx, owned, consumer_group_heartbeat::read(reply)?)?,
            ErrorCode::UNSUPPORTED_VERSION if !self.has_id() => self.is_unsupported = true,
            code if self.has_id() && self.take_fencing(cx, owned, code) => {}
            code => {
                self.request_lost();
                coordinator.refused(cx, code);
                return Some(());
            }
        }
        self.sent_at = None;
        coordinator.answered();
        Some(())
    }

    fn request_lost(&mut self) {
        self.sent_at = None;
        // A coordinator accepts the epoch before its own only from a member that lists its partitions.
        self.has_news = true;
        // The coordinator may have taken the leave.
        self.must_leave |= self.is_leaving;
    }

    fn take_commit_error(
        &mut self,
        cx: &mut Context<'_>,
        owned: &mut OwnedPartitions,
        code: ErrorCode,
    ) -> CommitVerdict {
        if code == ErrorCode::STALE_MEMBER_EPOCH {
            self.is_epoch_stale = true;
            CommitVerdict::Retry
        } else if self.take_fencing(cx, owned, code) {
            CommitVerdict::Overtaken
        } else {
            CommitVerdict::Refused
        }
    }

    fn restart(&mut self) {
        self.must_leave = self.has_id();
    }

    fn resubscribe(&mut self) {
        self.has_news = true;
    }

    fn generation_and_id(&self) -> (i32, &str) {
        (self.epoch, &self.member_id)
    }

    fn has_to_leave(&self) -> bool {
        self.has_id() || self.sent_at.is_some()
    }

    fn is_unsupported(&self) -> bool {
        self.is_unsupported
    }
}
