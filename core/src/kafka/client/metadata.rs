//! What Metadata replies have said of each topic, and when to ask again.
//!
//! The cache keeps no leaders. A topic may have more partitions than a device has room for, so each leader is passed
//! on as a [`MetadataUpdate`], and whoever needs it keeps it.

use core::mem;

use super::brokers::NodeId;
use crate::common::codec::Writer;
use crate::common::gated::Gated;
use crate::common::linked;
use crate::common::storage::{Names, Table};
use crate::common::time::{Span, Timer};
use crate::kafka::context::Context;
use crate::kafka::wire::api_versions::Versions;
use crate::kafka::wire::metadata::{self, Request};
use crate::kafka::wire::{Api, TopicUuid};
use crate::{Cause, ErrorCode, Instant, Size};

/// Replies that must confirm a fall in a topic's count. With the default back-off, they take well under a second.
const REPLIES_TO_CONFIRM: u8 = 3;
/// Metadata that has merely aged is asked for no sooner than this after a reply, so that records get the link.
const REFRESH_GAP: Span = Span(50);

/// A field that only a build with a consumer has.
type ForConsumers<T> = Gated<T, { linked::HAS_CONSUMER as usize }>;

/// Whether requests ask for topic ids and leader epochs. Only consumers use them.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Ids {
    #[default]
    Unneeded,
    Needed,
    Asked,
}

/// One thing that a Metadata reply says.
#[derive(Clone, Copy)]
pub(crate) enum MetadataUpdate {
    /// The topic has this many partitions, or zero if the reply has an error for it. Their leaders follow.
    Topic { topic: u16, partitions: u16 },
    /// `leader` is [`NO_LEADER`](super::NO_LEADER) if the partition has none. The cache has the topic's new count.
    Leader { topic: u16, partition: u16, leader: NodeId },
    /// The reply did not list this broker, so it leads no partition.
    BrokerGone(NodeId),
    /// The reply is from another cluster than the last one was. This comes before its topics.
    NewCluster,
}

/// What a topic's metadata is for. Only writing may create the topic.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Purpose {
    #[cfg(feature = "consumer")]
    Reading,
    Writing,
}

#[derive(Default)]
#[repr(C)]
pub(crate) struct TopicState {
    /// A reply has come since the sender last looked.
    pub is_answered: bool,
    /// Replies still needed before a fall in the count is believed. A broker that lags may not know of new partitions.
    pub unconfirmed: u8,
    /// Why the topic is to be in the next request.
    due: Option<Purpose>,
    /// Why it was in the last one.
    asked_for: Option<Purpose>,
    /// The last reply listed its partitions.
    is_listed: bool,
    /// The last reply said that it does not exist.
    pub is_unknown: bool,
    /// The last reply's error is a refusal.
    is_refused: bool,
    /// Its partitions, or zero until that is known.
    pub count: u16,
    /// The last count that was not zero.
    last_count: u16,
    /// Requests since the last reply that gave every partition a leader.
    attempts: u16,
    /// What was wrong in the last reply.
    error: Option<Cause>,
    /// When it will have been called unknown, or smaller than it was, for `unknown_topic_timeout`.
    pub give_up_at: Instant,
    fresh_until: Instant,
    ask_at: Instant,
    uuid: ForConsumers<TopicUuid>,
}

impl TopicState {
    /// Why the last reply refused the topic, if it did.
    pub fn refusal(&self) -> Option<Cause> {
        self.error.filter(|_| self.is_refused)
    }

    /// A refusal that came while the topic was idle may be of any age, so it must not count against new records.
    pub fn forget_unread_refusal(&mut self) {
        self.is_refused &= !self.is_answered;
    }

    /// Whether the last reply had an error for the topic.
    pub fn has_error(&self) -> bool {
        self.error.is_some()
    }

    /// The last reply's refusal, if that is too recent for the topic to be asked for again.
    pub fn recent_refusal(&self, context: &Context) -> Option<Cause> {
        self.refusal().filter(|_| self.attempts == 0 && !context.timer.is_past(self.ask_at))
    }

    /// Ends the back-off of a topic that has met `refusal`, so that its next record soon gets an answer.
    pub fn ask_soon(&mut self, refusal: Cause, context: &Context) {
        if self.refusal() == Some(refusal) {
            self.attempts = 0;
            self.ask_at = context.timer.after(context.config.retry_backoff.first);
        }
    }

    fn note_asked(&mut self, purpose: Purpose, context: &mut Context) {
        // Time in which the cluster was not asked does not count against the topic. Nor does time in which the cluster
        // was not allowed to create it.
        let config = &context.config;
        let is_steady = context.timer.now <= self.ask_at + config.unknown_topic_timeout + config.retry_backoff.max;
        self.is_unknown &= is_steady && self.asked_for.unwrap_or(purpose) >= purpose;
        self.asked_for = Some(purpose);
        self.due = None;
        self.ask_at = context.retry_at(&mut self.attempts);
    }

    /// Takes in the topic's entry in a reply. Gives how many partitions that lists.
    fn update(&mut self, code: ErrorCode, partitions: u32, context: &Context) -> u16 {
        let give_up_at = context.timer.after(context.config.unknown_topic_timeout);
        self.is_listed = false;
        self.error = None;
        let (cause, is_refusal) = match (u16::try_from(partitions), code) {
            (Err(_), _) => (Cause::too_small(Size::Partitions, partitions as usize), true),
            (Ok(0), ErrorCode::NONE) => (Cause::Broker(ErrorCode::LEADER_NOT_AVAILABLE), false),
            (Ok(count), ErrorCode::NONE) => {
                self.unconfirmed = self.unconfirmed.saturating_sub(1);
                if count < mem::replace(&mut self.last_count, count) {
                    self.unconfirmed = REPLIES_TO_CONFIRM;
                    self.give_up_at = give_up_at;
                }
                self.count = count;
                self.is_listed = true;
                self.is_unknown = false;
                return count;
            }
            (_, ErrorCode::UNKNOWN_TOPIC_OR_PARTITION) => {
                if !mem::replace(&mut self.is_unknown, true) {
                    self.give_up_at = give_up_at;
                }
                (Cause::Broker(code), context.timer.is_past(self.give_up_at))
            }
            _ => {
                (Cause::Broker(code), matches!(code, ErrorCode::INVALID_TOPIC | ErrorCode::TOPIC_AUTHORIZATION_FAILED))
            }
        };
        self.is_refused = is_refusal;
        if is_refusal {
            // The topic may come back with other partitions.
            self.count = 0;
        }
        self.error = Some(cause);
        0
    }
}

/// The client has one Metadata request in flight at most.
#[repr(C)]
pub(crate) struct MetadataCache {
    /// A request is to be sent in this turn.
    pub(super) is_needed: bool,
    /// The reply that is coming in has listed a broker.
    pub(super) lists_brokers: bool,
    /// The reply has given a leader to each partition so far of the topic that it has reached.
    has_all_leaders: bool,
    /// That topic, if it is one of ours.
    listing: Option<u16>,
    topics: Table<TopicState>,
    names: Names,
    /// When metadata that has merely aged may be asked for again.
    refresh_at: Instant,
    ids: ForConsumers<Ids>,
    /// The leader epoch that goes with the last [`MetadataUpdate::Leader`].
    pub leader_epoch: ForConsumers<i32>,
}

impl MetadataCache {
    pub fn new(names: Names, topics: Table<TopicState>) -> Self {
        Self {
            is_needed: false,
            lists_brokers: false,
            has_all_leaders: false,
            listing: None,
            topics,
            names,
            refresh_at: Instant::ORIGIN,
            ids: Gated::default(),
            leader_epoch: Gated::default(),
        }
    }

    /// Adds a topic under the next number. Its name is known to fit.
    pub fn add(&mut self, name: &str) {
        _ = self.names.set(self.topics.len() as u16, name.as_bytes());
        self.topics.push(TopicState::default());
    }

    /// Has the number `topic` stand for another topic.
    pub fn replace(&mut self, topic: u16, name: &str) {
        _ = self.names.set(topic, name.as_bytes());
        *self.state(topic) = TopicState::default();
        self.listing.take_if(|listing| *listing == topic);
    }

    pub fn name(&self, topic: u16) -> &str {
        self.names.get(topic)
    }

    pub fn find(&self, name: &[u8]) -> Option<u16> {
        self.names.find(name)
    }

    /// The state of `topic`, unless it was named too late for this turn.
    pub fn get(&self, topic: u16) -> Option<&TopicState> {
        self.topics.get(usize::from(topic))
    }

    pub fn state(&mut self, topic: u16) -> &mut TopicState {
        let Some(state) = self.topics.get_mut(linked::TOPICS.index(usize::from(topic))) else { unreachable!() };
        state
    }

    /// Whether the last reply listed the topic's partitions.
    pub fn is_listed(&self, topic: u16) -> bool {
        self.get(topic).is_some_and(|state| state.is_listed)
    }

    /// Has the topic's metadata asked for again when it is next needed.
    pub fn outdate(&mut self, topic: u16) {
        self.state(topic).fresh_until = Instant::ORIGIN;
    }

    /// Has the topic's metadata asked for without a pause. The pauses grow while any partition has no leader, and a
    /// partition that has just taken a slot must not wait for that.
    pub fn skip_back_off(&mut self, topic: u16, now: Instant) {
        self.state(topic).ask_at = now;
    }

    pub(super) fn outdate_all(&mut self) {
        self.topics.iter_mut().for_each(|state| state.fresh_until = Instant::ORIGIN);
    }

    /// Has `topic` asked for unless it is fresh. Gives what was wrong in its last reply.
    pub(super) fn need(&mut self, topic: u16, purpose: Purpose, timer: &mut Timer) -> Option<Cause> {
        let state = self.topics.get_mut(usize::from(topic))?;
        let must_wait = state.fresh_until != Instant::ORIGIN && !timer.is_past(self.refresh_at);
        if timer.is_past(state.fresh_until) && !must_wait && timer.is_past_or_arm(state.ask_at) {
            state.due = state.due.max(Some(purpose));
            self.is_needed = true;
        }
        state.error
    }

    /// The version for the next request, to a broker that offers these `versions`.
    #[inline(always)]
    pub(super) fn choose_version(&mut self, versions: Versions) -> Api {
        let Some(ids) = self.ids.get_mut().filter(|ids| linked::READERS.is_linked() && **ids != Ids::Unneeded) else {
            return metadata::API;
        };
        *ids = Ids::Asked;
        versions.metadata_with_ids()
    }

    /// Writes the body of a request for as many of the topics that are due as fit.
    pub(super) fn write_request(&mut self, api: Api, out: &mut Writer<'_>, context: &mut Context) {
        let mut request = Request::begin(out, api);
        // One flag says for all the topics of a request whether they may be created.
        let purpose = self.topics.iter().filter_map(|state| state.due).max().unwrap_or(Purpose::Writing);
        for (topic, state) in self.topics.iter_mut().enumerate() {
            if state.due == Some(purpose) && request.add_topic(out, self.names.get(topic as u16)) {
                state.note_asked(purpose, context);
            }
        }
        request.end(out, context.config.auto_create_topics && purpose == Purpose::Writing);
        self.lists_brokers = false;
        self.listing = None;
    }

    /// Has every topic asked for when it is next needed, without a pause.
    pub(super) fn ask_all_again(&mut self) {
        self.outdate_all();
        self.topics.iter_mut().for_each(|state| (state.attempts, state.ask_at) = (0, Instant::ORIGIN));
    }

    /// Forgets all that the last cluster has said.
    pub(super) fn forget_all(&mut self) {
        self.topics.iter_mut().for_each(|state| *state = TopicState::default());
    }

    /// Takes in the start of a topic's entry in a reply.
    pub(super) fn begin_topic(
        &mut self,
        name: &[u8],
        code: ErrorCode,
        partitions: u32,
        context: &Context,
    ) -> Option<MetadataUpdate> {
        self.end_topic(context);
        // A broker that lists no brokers is still starting, and knows no topics either.
        let topic = self.names.find(name).filter(|_| self.lists_brokers)?;
        self.listing = Some(topic);
        self.has_all_leaders = true;
        Some(MetadataUpdate::Topic { topic, partitions: self.state(topic).update(code, partitions, context) })
    }

    /// Takes in the id of that topic.
    #[inline(always)]
    pub(super) fn take_uuid(&mut self, uuid: TopicUuid) {
        if let Some(topic) = self.listing.filter(|_| linked::HAS_CONSUMER && linked::READERS.is_linked()) {
            self.state(topic).uuid = Gated::new(uuid);
        }
    }

    /// Takes in one partition of that topic.
    pub(super) fn take_partition(&mut self, index: i32, leader: NodeId) -> Option<MetadataUpdate> {
        let (topic, partition) = (self.listing?, index.try_into().ok()?);
        let state = self.state(topic);
        (state.is_listed && partition < state.count).then_some(())?;
        self.has_all_leaders &= leader >= 0;
        Some(MetadataUpdate::Leader { topic, partition, leader })
    }

    pub(super) fn end_reply(&mut self, context: &Context) {
        self.end_topic(context);
        self.refresh_at = context.timer.after(REFRESH_GAP);
    }

    fn end_topic(&mut self, context: &Context) {
        let Some(state) = self.listing.take().and_then(|topic| self.topics.get_mut(usize::from(topic))) else { return };
        state.is_answered = true;
        state.due = None;
        state.fresh_until = Instant::ORIGIN;
        if state.is_listed && state.unconfirmed == 0 {
            state.fresh_until = context.timer.after(context.config.metadata_max_age);
            // Whoever misses a leader asks again, and the pauses between those requests must keep growing.
            if self.has_all_leaders {
                state.attempts = 0;
            }
        }
    }
}

/// Topic ids and leader epochs.
impl MetadataCache {
    /// Has every later request ask for them.
    pub(super) fn need_ids(&mut self) {
        if !self.has_asked_for_ids() {
            self.ids = Gated::new(Ids::Needed);
        }
    }

    /// Whether replies have them by now, unless the broker is too old.
    pub fn has_asked_for_ids(&self) -> bool {
        self.ids.get() == Some(&Ids::Asked)
    }

    /// The id that the last reply gave for the topic.
    pub fn uuid(&self, topic: u16) -> Option<TopicUuid> {
        self.get(topic)?.uuid.get()?.known()
    }
}
