//! Asking for metadata, and taking it in as it streams past.

use super::{Broker, Client, NO_LEADER, NodeId, Purpose};
use crate::common::bootstrap::MAX_HOST_LEN;
use crate::common::codec::Writer;
use crate::common::peer::Peer;
use crate::common::time::Span;
use crate::kafka::wire::metadata::{self, Event};
use crate::{Cause, ErrorCode, Instant, Size};

/// With the default back-off, these take well under a second.
const ANSWERS_TO_CONFIRM: u8 = 3;

/// Metadata that has merely aged is asked for no sooner than this after an answer, so that records get the link.
const REFRESH_GAP: Span = Span(50);

impl Client {
    /// Says that the topic's metadata matters in this turn, so that it is asked for if it is not fresh.
    pub fn need_topic(&mut self, topic: u16, purpose: Purpose) {
        let state = self.topics.state(topic);
        let is_routine = state.fresh_until != Instant::ORIGIN && !self.timer.is_past(self.schedule.refresh_at);
        if self.timer.is_past(state.fresh_until) && !is_routine && self.timer.is_past_or_arm(state.ask_at) {
            state.due = state.due.max(Some(purpose));
            self.schedule.needs_metadata = true;
        }
        if let Some(cause) = state.error {
            self.report_topic(topic, cause);
        }
    }

    /// The last answer for `topic`, if it was a refusal and is too recent to be asked for again.
    pub fn recent_refusal(&mut self, topic: u16) -> Option<Cause> {
        let state = self.topics.state(topic);
        state.refusal.filter(|_| state.attempts == 0 && !self.timer.is_past(state.ask_at))
    }

    /// Ends the back-off for a topic that has been refused, so that its next record soon gets an answer.
    pub fn ask_soon(&mut self, topic: u16, refusal: Cause) {
        let state = self.topics.state(topic);
        if state.refusal == Some(refusal) {
            state.attempts = 0;
            state.ask_at = self.timer.after(self.config.retry_backoff.first);
        }
    }

    /// Writes the body of a request for as many of the topics that are due as fit.
    pub(super) fn write_metadata(&mut self, out: &mut Writer<'_>) {
        let (mut request, config) = (metadata::Request::begin(out), &*self.config);
        // One flag says for all the topics of a request whether they may be created.
        let purpose = self.topics.leaders.heads_mut().filter_map(|topic| topic.due).max().unwrap_or(Purpose::Writing);
        for topic in self.topics.leaders.rows() {
            if self.topics.state(topic).due == Some(purpose) && request.add_topic(out, self.topics.name(topic)) {
                let state = self.topics.state(topic);
                // Time in which the cluster was not asked does not count against a topic.
                state.is_unknown &=
                    self.timer.now <= state.ask_at + config.unknown_topic_timeout + config.retry_backoff.max;
                #[cfg(feature = "consumer")]
                if core::mem::replace(&mut state.was_asked_to_read, purpose == Purpose::Reading) {
                    state.is_unknown &= purpose == Purpose::Reading;
                }
                state.ask_at = self.timer.after(config.retry_backoff.after(&mut state.attempts, &mut self.random));
            }
        }
        request.end(out, config.auto_create_topics && purpose == Purpose::Writing);
        (self.brokers.sought, self.schedule.lists_brokers) = (self.schedule.unknown_broker, false);
    }

    pub fn take_metadata(&mut self, link: usize, event: Event<'_>, _remaining: u32) -> Result<(), Cause> {
        #[cfg(all(feature = "metadata", heap))]
        if self.take_for_query(event, _remaining)? {
            return Ok(());
        }
        match event {
            Event::Broker { id, host, port } => self.take_broker(link, id, host, port)?,
            Event::Topic { code, name, partitions } => {
                self.end_topic(link);
                // A broker that lists no brokers is still starting, and knows no topics either.
                let topic = self.topics.names.find(name).filter(|_| self.schedule.lists_brokers);
                self.link(link).topic = topic;
                if let Some(topic) = topic {
                    self.begin_topic(topic, code, partitions);
                }
            }
            Event::Partition { index, leader } => {
                if let (Some(topic), Ok(index)) = (self.link(link).topic, index.try_into())
                    && let Ok(known) = self.topics.leaders.cell_or_head(topic, index)
                {
                    *known = leader.max(NO_LEADER);
                }
            }
        }
        Ok(())
    }

    pub(super) fn end_metadata(&mut self, link: usize) {
        self.end_topic(link);
        self.schedule.refresh_at = self.timer.after(REFRESH_GAP);
        let unlisted = core::mem::replace(&mut self.brokers.sought, NO_LEADER);
        if unlisted != NO_LEADER {
            let led = self.topics.leaders.cells_mut().iter_mut().filter(|leader| **leader == unlisted);
            led.for_each(|leader| *leader = NO_LEADER);
            self.topics.outdate_all();
            #[cfg(feature = "consumer")]
            self.gone_broker.replace(unlisted);
        }
    }

    /// Takes in a broker's address, and gives whether it has moved.
    pub(super) fn learn_broker(&mut self, id: NodeId, host: &[u8], port: i32) -> Result<bool, Cause> {
        let is_sound = id >= 0 && host.len() <= MAX_HOST_LEN && host.iter().all(u8::is_ascii);
        let (true, Ok(port)) = (is_sound, port.try_into()) else { return Err(Cause::Malformed) };
        let moved =
            !self.is_at(Peer(id), host, port) && self.brokers.learn(Broker::new(id, port, self.timer.now), host)?;
        if self.brokers.sought == id {
            self.brokers.sought = NO_LEADER;
        }
        Ok(moved)
    }

    fn take_broker(&mut self, link: usize, id: NodeId, host: &[u8], port: i32) -> Result<(), Cause> {
        self.schedule.lists_brokers = true;
        let (moved, peer) = (self.learn_broker(id, host, port)?, self.link(link).peer);
        if let Some(old) = self.link_to(id) {
            old.draining |= moved;
        } else if !peer.is_broker() && self.is_at(peer, host, port as u16) {
            self.link(link).peer = Peer(id);
        }
        Ok(())
    }

    fn is_at(&self, peer: Peer, host: &[u8], port: u16) -> bool {
        self.address(peer).is_some_and(|known| known.0.as_bytes() == host && known.1 == port)
    }

    fn begin_topic(&mut self, topic: u16, code: ErrorCode, partitions: u32) {
        let grown = match partitions.try_into() {
            Ok(count) => self.topics.leaders.grow(topic, count, || NO_LEADER),
            Err(_) => Err(partitions as usize),
        };
        let (state, count, mut cause) = (self.topics.state(topic), partitions as u16, Cause::Broker(code));
        (state.listed, state.refusal, state.error) = (0, None, None);
        let refused = match (grown, code) {
            (Err(needed), _) => {
                cause = Cause::too_small(Size::Partitions, needed);
                true
            }
            (_, ErrorCode::NONE) if count > 0 => {
                state.doubts = state.doubts.saturating_sub(1);
                if count < core::mem::replace(&mut state.last_count, count) {
                    state.doubts = ANSWERS_TO_CONFIRM;
                    state.give_up_at = self.timer.after(self.config.unknown_topic_timeout);
                }
                (state.count, state.listed, state.is_unknown) = (count, count, false);
                return;
            }
            (_, ErrorCode::NONE) => {
                cause = Cause::Broker(ErrorCode::LEADER_NOT_AVAILABLE);
                false
            }
            (_, ErrorCode::UNKNOWN_TOPIC_OR_PARTITION) => {
                if !core::mem::replace(&mut state.is_unknown, true) {
                    state.give_up_at = self.timer.after(self.config.unknown_topic_timeout);
                }
                self.timer.is_past(state.give_up_at)
            }
            _ => matches!(code, ErrorCode::INVALID_TOPIC | ErrorCode::TOPIC_AUTHORIZATION_FAILED),
        };
        if refused {
            // Later records wait unrouted, as the topic may come back with other partitions.
            (state.refusal, state.count) = (Some(cause), 0);
        }
        state.error = Some(cause);
    }

    fn end_topic(&mut self, link: usize) {
        let Some(topic) = self.link(link).topic.take() else { return };
        let listed = self.topics.state(topic).listed;
        let all_led = listed > 0 && (0..listed).all(|partition| self.topics.leader(topic, partition) != NO_LEADER);
        let state = self.topics.state(topic);
        (state.answered, state.fresh_until) = (true, Instant::ORIGIN);
        if all_led && state.doubts == 0 {
            (state.attempts, state.fresh_until) = (0, self.timer.after(self.config.metadata_max_age));
        }
    }
}
