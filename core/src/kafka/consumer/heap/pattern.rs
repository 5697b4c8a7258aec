//! The runner's side of a consumer whose topics are those that match a pattern.
//!
//! It lists the cluster's topics, adds the new matches to the consumer's manager, and drops those that have been deleted.
//! A topic keeps its index for good, because fetched records and errors carry that index.

use alloc::collections::BTreeSet;
use alloc::string::String;
use alloc::vec::Vec;
use core::mem;

use crate::common::link::Outgoing;
use crate::common::logging::emit;
use crate::common::time::Span;
use crate::common::unwind;
use crate::kafka::client::{Client, ClosedLink, MetadataUpdate, NO_LEADER, Refusal};
use crate::kafka::consumer::Subscription;
use crate::kafka::consumer::manager::ConsumerManager;
use crate::kafka::consumer::subscription::heap::Pattern;
use crate::kafka::consumer::subscription_state::{SharedState, SubscribedTopic, SubscriptionState, first_position};
use crate::kafka::consumer::topic_names::TopicNames;
use crate::kafka::request_manager::{Attached, PollContext, RequestManager, RequestManagers};
use crate::kafka::topic_registry::INTERNAL_TOPICS;
use crate::kafka::wire::Decoder;
use crate::kafka::wire::metadata::{self, Event};
use crate::{Cause, Error, ErrorCode, Instant, Producer, Topic};

/// The shortest time between two listings, each of which may be megabytes long.
const MIN_INTERVAL: Span = Span::seconds(1);

pub(super) struct PatternManager {
    manager: ConsumerManager,
    producer: Producer,
    shared: SharedState,
    /// Its topics are all that have ever matched.
    settings: Subscription,
    pattern: Pattern,
    listing: Listing,
    list_at: Instant,
    /// A listing has been taken in. What only later ones show is new, and is read from its start.
    has_listed: bool,
}

enum Listing {
    Idle,
    Due,
    InFlight {
        link: usize,
        reply: ListingReply,
    },
    /// It has no matches if the broker knows no topics yet.
    Answered(Option<Matches>),
}

/// The topics that match, by name.
type Matches = Vec<(Result<Topic, Error>, String)>;

#[derive(Default)]
struct ListingReply {
    /// A broker that lists no brokers is still starting, and knows no topics either.
    has_brokers: bool,
    matches: BTreeSet<String>,
}

impl PatternManager {
    pub fn new(
        manager: ConsumerManager,
        producer: Producer,
        shared: SharedState,
        settings: Subscription,
        pattern: Pattern,
    ) -> Self {
        let (listing, list_at) = (Listing::Idle, Instant::ORIGIN);
        Self { manager, producer, shared, settings, pattern, listing, list_at, has_listed: false }
    }

    /// Takes in a listing that has come, and asks for the next when it is due.
    fn poll_listing(&mut self, poll: &mut PollContext<'_>) {
        self.listing = match mem::replace(&mut self.listing, Listing::Idle) {
            in_flight @ Listing::InFlight { .. } => in_flight,
            Listing::Answered(matches) => {
                let mut interval = MIN_INTERVAL;
                if let Some(matches) = matches {
                    self.take_matches(&matches);
                    interval = interval.max(poll.client.context.config.metadata_max_age);
                }
                self.list_at = poll.client.now() + interval;
                poll.client.context.timer.is_past_or_arm(self.list_at);
                Listing::Idle
            }
            _ if !poll.offline && poll.client.context.timer.is_past_or_arm(self.list_at) => {
                poll.client.links.need_any_broker();
                Listing::Due
            }
            _ => Listing::Idle,
        };
    }

    fn take_matches(&mut self, matches: &Matches) {
        let is_new = mem::replace(&mut self.has_listed, true);
        let (mut added, mut handles, mut has_changed) = (Vec::new(), Vec::new(), false);
        for (handle, name) in matches {
            let is_change = match self.settings.find(name.as_bytes()) {
                Some(topic) => self.shared.lock(|state| restore_topic(state, topic, &self.settings)),
                None => self
                    .add_topic(handle.clone(), is_new)
                    .map(|handle| (added.push(name.as_str()), handles.push(handle)))
                    .is_some(),
            };
            if is_change {
                emit!(info, "{} matches the subscription", name.as_str());
            }
            has_changed |= is_change;
        }
        if has_changed {
            self.settings.topics = TopicNames::table(self.settings.topics().chain(added));
            if let TopicNames::Table(names) = &self.settings.topics {
                self.shared.lock(|state| state.names = Some(names.clone()));
            }
            self.resubscribe(handles);
        }
    }

    /// Gives the topic the next index, unless there is no room for it.
    fn add_topic(&self, handle: Result<Topic, Error>, is_new: bool) -> Option<Topic> {
        let topic = self.shared.topics().end;
        self.shared.lock(|state| {
            let added = handle.as_ref().map_err(|&error| error).and_then(|_| state.add_topic(&self.settings));
            added.unwrap_or_else(|error| state.report(error));
        });
        // The topic has its index even if there was no room for its fixed partitions.
        self.shared.topics().contains(&topic).then_some(())?;
        if is_new {
            self.shared.lock(|state| state.lower_original_count(topic, 0));
        }
        handle.ok()
    }

    /// Stops reading the topic with the client's number `id`, if the cluster has long called it unknown.
    fn drop_if_deleted(&mut self, client: &Client, id: u16) {
        let refusal = client.metadata.get(id).and_then(|state| state.refusal());
        let name = client.metadata.name(id);
        if refusal == Some(Cause::Broker(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION))
            && let Some(topic) = self.settings.find(name.as_bytes())
            && self.shared.lock(|state| drop_topic(state, topic))
        {
            emit!(warn, "{} has been deleted, and is no longer read", name);
            self.resubscribe(Vec::new());
        }
    }

    /// The group must not hear of a dropped topic. A leader that may create topics would make it again.
    fn resubscribe(&mut self, added: Vec<Topic>) {
        let is_dropped = |topic| self.shared.topic(topic).0.is_dropped;
        self.manager.resubscribe(TopicNames::table_with_dropped(self.settings.topics(), is_dropped), added);
    }

    /// Stands in for the consumer's manager while no topic has matched. A group would refuse a member with no topics.
    fn wait_for_topics(&self, poll: &mut PollContext<'_>) {
        let is_stalled = !self.has_listed || !matches!(self.listing, Listing::Idle) || poll.offline;
        poll.result.stalled |= is_stalled;
        poll.result.progress |= self.shared.lock(|state| {
            if let Some(cause) = poll.refusal.and_then(Refusal::general_cause) {
                state.report(Error::Unavailable(cause));
            }
            state.stalled = is_stalled;
            let has_changed = mem::replace(&mut state.assigned, self.has_listed) != self.has_listed;
            mem::take(&mut state.wakes_handle) || has_changed
        });
    }
}

/// Gives `false` if the topic has been dropped already.
fn drop_topic(state: &mut SubscriptionState, topic: u16) -> bool {
    let was_dropped = state.topic(topic).is_dropped;
    *state.topic(topic) = SubscribedTopic { is_dropped: true, ..SubscribedTopic::UNKNOWN };
    for (_, partition) in state.partitions_of(topic) {
        partition.unassign();
        partition.leader = NO_LEADER;
    }
    state.wakes_handle = true;
    !was_dropped
}

/// Has a topic read again from its start, if it has been dropped. Gives whether it had.
fn restore_topic(state: &mut SubscriptionState, topic: u16, settings: &Subscription) -> bool {
    let was_dropped = state.topic(topic).is_dropped;
    if was_dropped {
        *state.topic(topic) =
            SubscribedTopic { original_count: 0, is_recreation_untold: true, ..SubscribedTopic::UNKNOWN };
        if settings.partitions.is_some() {
            state.partitions_of(topic).for_each(|(_, partition)| partition.seek(first_position(settings)));
        }
    }
    was_dropped
}

impl ListingReply {
    fn take(&mut self, event: Event<'_>, pattern: &Pattern) {
        match event {
            Event::Broker { .. } => self.has_brokers = true,
            // No consumer has room for more topics than this.
            Event::Topic { code: ErrorCode::NONE, name, .. } if self.matches.len() <= u16::MAX.into() => {
                let name = str::from_utf8(name).ok().filter(|name| !INTERNAL_TOPICS.contains(name));
                self.matches
                    .extend(name.filter(|name| unwind::contain(|| pattern(name)) == Some(true)).map(String::from));
            }
            _ => {}
        }
    }
}

impl RequestManager for PatternManager {
    fn advance(&mut self, poll: &mut PollContext<'_>) -> bool {
        let (had_topics, is_open) =
            (!self.shared.topics().is_empty(), self.shared.lock(|state| state.close_by.is_none()));
        if is_open {
            self.poll_listing(poll);
        } else if let Listing::Due = self.listing {
            self.listing = Listing::Idle;
        }
        if is_open && self.shared.topics().is_empty() {
            self.wait_for_topics(poll);
            return true;
        } else if !had_topics {
            self.shared.lock(|state| state.assigned = false);
        }
        // A listing's reply has to be read, even after the close.
        self.manager.advance(poll) || matches!(self.listing, Listing::InFlight { .. })
    }

    fn write(&mut self, client: &mut Client, link: usize, out: &mut Outgoing) -> bool {
        if !matches!(self.listing, Listing::Due)
            || !client.links.is_least_loaded(link)
            || !client.takes_managed_request(link)
        {
            return self.manager.write(client, link, out);
        }
        self.listing = Listing::InFlight { link, reply: ListingReply::default() };
        client.write_managed_request(link, (metadata::API, Span(0)), &mut out.split().0, &mut |_, out| {
            metadata::write_query(out, None);
            true
        })
    }

    fn receive(&mut self, client: &mut Client, link: usize, decoder: &mut Decoder<'_>) -> bool {
        let reply = match &mut self.listing {
            Listing::InFlight { link: own, reply } if *own == link => reply,
            _ => return self.manager.receive(client, link, decoder),
        };
        while let Some(event) = metadata::read(decoder) {
            reply.take(event, &self.pattern);
        }
        client.note_managed_reply(link);
        if decoder.is_finished() {
            // The client learns of new topics at the start of a turn, so their handles are made before that.
            let ListingReply { has_brokers, matches } = mem::take(reply);
            let matches = matches.into_iter().map(|name| (self.producer.topic(&name), name));
            self.listing = Listing::Answered(has_brokers.then(|| matches.collect()));
        }
        true
    }

    fn update_metadata(&mut self, client: &mut Client, update: MetadataUpdate) {
        self.manager.update_metadata(client, update);
        match update {
            MetadataUpdate::Topic { topic, partitions: 0 } => self.drop_if_deleted(client, topic),
            MetadataUpdate::NewCluster => (self.list_at, self.has_listed) = (Instant::ORIGIN, false),
            _ => {}
        }
    }

    fn closed(&mut self, client: &mut Client, closed: &ClosedLink) {
        if matches!(self.listing, Listing::InFlight { link, .. } if link == closed.link) {
            self.listing = Listing::Idle;
        }
        self.manager.closed(client, closed);
    }
}

impl Attached for PatternManager {
    fn rest(&mut self) -> &mut RequestManagers {
        self.manager.rest()
    }
}
