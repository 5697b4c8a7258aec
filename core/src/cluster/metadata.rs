//! Asking for metadata, and taking it in as it streams past.

use super::connection::Peer;
use super::{Cluster, NO_LEADER, NodeId};
use crate::wire::metadata::{self, Event};
use crate::wire::{self, Writer};
use crate::{Cause, ErrorCode, Instant, Size};

/// The longest name that DNS allows.
const MAX_HOST_LEN: usize = 253;

/// With the default back-off, these take well under a second.
const ANSWERS_TO_CONFIRM: u8 = 3;

impl Cluster {
    /// Says that the topic's metadata matters in this turn, so that it is asked for if it is not fresh.
    pub fn need_topic(&mut self, topic: u16) {
        let state = self.topics.state(topic);
        state.due = state.fresh_until <= self.timer.now && self.timer.reached(state.ask_at);
        self.schedule.needs_metadata |= state.due;
    }

    /// The last answer for `topic`, if it was a refusal and is too recent to be asked for again.
    pub fn recent_refusal(&mut self, topic: u16) -> Option<Cause> {
        let state = self.topics.state(topic);
        state.refusal.filter(|_| self.timer.now < state.ask_at)
    }

    pub(super) fn write_metadata(&mut self, link: usize, out: &mut Writer<'_>) {
        let start = self.begin_request(link, metadata::API, out);
        let topics = &self.topics;
        let due = topics.leaders.rows().filter(|&topic| topics.leaders.row(topic).0.due);
        let mut asked = metadata::write(out, due.map(|topic| topics.name(topic)), self.config.auto_create_topics);
        wire::end_request(out, start, 0);

        let now = self.now();
        for topic in self.topics.leaders.rows() {
            let state = self.topics.state(topic);
            if state.due && asked > 0 {
                asked -= 1;
                // Time in which the cluster was not asked does not count against a topic.
                if state.ask_at + self.config.unknown_topic_timeout + self.config.retry_backoff.max < now {
                    state.give_up_at = None;
                }
                state.ask_at = now + self.config.retry_backoff.after(&mut state.attempts, &mut self.random);
            }
        }
        self.brokers.sought = self.schedule.unknown_broker;
        self.schedule.lists_brokers = false;
    }

    pub(super) fn take_metadata(&mut self, link: usize, event: Event<'_>) -> Result<(), Cause> {
        match event {
            Event::Broker { id, host, port } => {
                let host = str::from_utf8(host).ok().filter(|host| host.len() <= MAX_HOST_LEN);
                let (Some(host), Ok(port), 0..) = (host, port.try_into(), id) else { return Err(Cause::Malformed) };
                self.take_broker(link, id, host, port)?;
            }
            Event::Topic { code, name, partitions } => {
                self.end_topic(link);
                if partitions > self.links[link].replies.remaining() / metadata::MIN_PARTITION_LEN {
                    return Err(Cause::Malformed);
                }
                // A broker that lists no brokers is still starting, and knows no topics either.
                if let Some(topic) = self.topics.names.find(name).filter(|_| self.schedule.lists_brokers) {
                    self.begin_topic(topic, code, partitions);
                    self.links[link].topic = Some(topic);
                }
            }
            Event::Partition { index, leader } => {
                let leaders = self.links[link].topic.map(|topic| self.topics.leaders.row_mut(topic).1);
                if let Some(known) = leaders.and_then(|leaders| leaders.get_mut(index as usize)) {
                    *known = leader.max(NO_LEADER);
                }
            }
        }
        Ok(())
    }

    pub(super) fn end_metadata(&mut self, link: usize) {
        self.end_topic(link);
        if let Some(unlisted) = self.brokers.sought.take() {
            let led = self.topics.leaders.cells_mut().iter_mut().filter(|leader| **leader == unlisted);
            led.for_each(|leader| *leader = NO_LEADER);
            self.topics.outdate_all();
        }
    }

    fn take_broker(&mut self, link: usize, id: NodeId, host: &str, port: u16) -> Result<(), Cause> {
        self.schedule.lists_brokers = true;
        let moved = self.brokers.learn(id, host, port, self.timer.now)?;
        let peer = self.links[link].peer;
        let is_this_link = peer.broker().is_none() && self.address(peer) == (host, port);
        match self.link_to(id) {
            Some(old) => old.draining |= moved,
            None if is_this_link => self.links[link].peer = Peer::Broker(id),
            None => {}
        }
        Ok(())
    }

    fn begin_topic(&mut self, topic: u16, code: ErrorCode, partitions: u32) {
        let now = self.now();
        let count = u16::try_from(partitions).map_err(|_| partitions as usize);
        let count = count.and_then(|count| self.topics.leaders.grow(topic, count, || NO_LEADER).map(|()| count));
        let (state, leaders) = self.topics.leaders.row_mut(topic);
        let (cause, refused) = match (code, count) {
            (ErrorCode::NONE, Ok(count @ 1..)) => {
                state.doubts = if count < state.count { ANSWERS_TO_CONFIRM } else { state.doubts.saturating_sub(1) };
                (state.count, state.refusal, state.give_up_at) = (count, None, None);
                return;
            }
            (_, Err(needed)) => (Cause::too_small(Size::Partitions, needed), true),
            (ErrorCode::NONE, _) => (Cause::Broker(ErrorCode::LEADER_NOT_AVAILABLE), false),
            (ErrorCode::UNKNOWN_TOPIC_OR_PARTITION, _) => {
                (Cause::Broker(code), *state.give_up_at.get_or_insert(now + self.config.unknown_topic_timeout) <= now)
            }
            _ => {
                (Cause::Broker(code), matches!(code, ErrorCode::INVALID_TOPIC | ErrorCode::TOPIC_AUTHORIZATION_FAILED))
            }
        };
        leaders.fill(NO_LEADER);
        state.refusal = refused.then_some(cause);
        if refused {
            // Later records wait unrouted for one fresh answer, as the topic may come back with other partitions.
            (state.count, state.doubts) = (0, 0);
            (state.attempts, state.ask_at) = (0, now + self.config.retry_backoff.first);
        }
        self.report(cause);
    }

    fn end_topic(&mut self, link: usize) {
        let Some(topic) = self.links[link].topic.take() else { return };
        let (state, leaders) = self.topics.leaders.row_mut(topic);
        let all_led = state.count > 0 && leaders.iter().take(state.count.into()).all(|&leader| leader != NO_LEADER);
        state.answered = true;
        state.fresh_until = Instant::ORIGIN;
        if all_led && state.doubts == 0 {
            (state.attempts, state.fresh_until) = (0, self.timer.now + self.config.metadata_max_age);
        }
    }
}
