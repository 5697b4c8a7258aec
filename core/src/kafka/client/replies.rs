//! Taking in the replies of one link: API versions, correlation and throttling.

use super::connection::{Awaited, Phase};
use super::{Client, NodeId};
use crate::Cause;
use crate::common::linked;
use crate::common::logging::emit;
use crate::common::time::Span;
use crate::kafka::wire::api_versions::{self, Versions};
use crate::kafka::wire::{Decoder, ReplyStream, init_producer_id, metadata, produce};

/// Brokers throttle for seconds. One that asks for longer than this is not believed.
const MAX_THROTTLE: Span = Span::seconds(300);

/// What a [`produce::PartitionResponse`] answers.
pub(crate) struct Answered {
    pub broker: NodeId,
    /// The low byte of the request's correlation id.
    pub request: u8,
    pub topic: u16,
    /// The answer goes on to name the records that are bad.
    pub names_records: bool,
}

impl Client {
    pub fn replies(&mut self, link: usize) -> &mut ReplyStream {
        &mut self.link(link).replies
    }

    /// Gives the key of the request whose reply is under way on `link`, or `None` if more bytes are needed.
    pub fn begin_reply(&mut self, link: usize, reply: &mut Decoder<'_>) -> Result<Option<u8>, Cause> {
        let Some(connection) = self.links.get_mut(link) else { unreachable!() };
        // What it is wanted for may change, so it waits for the next turn.
        connection.wanted = false;
        let api = connection.oldest().api;
        if !reply.begin(api, connection.correlation)? {
            return Ok(None);
        }
        // A large reply on a slow link is not late while it keeps coming.
        if connection.phase == Phase::Ready {
            connection.postpone(self.timer.now);
        }
        Ok(Some(api.key))
    }

    /// Takes in what has arrived of the reply to one of the client's own requests, other than Metadata.
    pub fn receive_own(&mut self, link: usize, key: u8, reply: &mut Decoder<'_>) -> Result<(), Cause> {
        match key {
            api_versions::KEY => self.receive_api_versions(link, reply),
            #[cfg(feature = "sasl")]
            _ if key != init_producer_id::KEY => self.link(link).login.receive(key, reply),
            _ => match init_producer_id::read(reply) {
                Some(reply) => self.take_producer_id(reply),
                None => Ok(()),
            },
        }
    }

    fn receive_api_versions(&mut self, link: usize, reply: &mut Decoder<'_>) -> Result<(), Cause> {
        let connection = self.link(link);
        while let Some(event) = api_versions::read(reply) {
            match event {
                api_versions::Event::Error(code) => return Err(Cause::Broker(code)),
                api_versions::Event::Range(range) => {
                    connection.versions.add(range);
                    #[cfg(feature = "sasl")]
                    connection.login.take_version_range(range);
                }
            }
        }
        Ok(())
    }

    /// Gives the next event of a Produce reply. Topics and throttles have been acted on.
    pub fn next_produce_event<'a>(&mut self, link: usize, reply: &mut Decoder<'a>) -> Option<produce::Event<'a>> {
        let event = produce::read(reply)?;
        match event {
            produce::Event::Topic { name } => self.link(link).topic = self.topics.names.find(name),
            produce::Event::Throttle(pause) => {
                self.link(link).topic = None;
                self.throttle(link, pause);
            }
            _ => {}
        }
        Some(event)
    }

    /// Counts the answer for one partition, unless it is one too many or for no topic of ours.
    pub fn take_answer(&mut self, link: usize, partition: u16) -> Option<Answered> {
        let connection = self.link(link);
        let awaited = connection.oldest();
        awaited.partitions = awaited.partitions.checked_sub(1)?;
        let names_records = awaited.api.version >= produce::WITH_RECORD_ERRORS;
        connection.partition = partition;
        let (broker, request) = (connection.peer.0, connection.correlation as u8);
        Some(Answered { broker, request, topic: connection.topic?, names_records })
    }

    /// The topic and the partition of the last answer on `link`.
    pub fn answering_for(&mut self, link: usize) -> Option<(u16, u16)> {
        let connection = self.link(link);
        Some((connection.topic?, connection.partition))
    }

    /// The broker has asked for a pause on `link`.
    pub fn throttle(&mut self, link: usize, pause: Span) {
        let (end, connection) = (self.timer.after(pause.min(MAX_THROTTLE)), self.link(link));
        connection.postpone(end);
        if pause > Span(0) {
            connection.throttled = true;
            let peer = connection.peer;
            self.report_at(Cause::Throttled, Some(peer), true);
        }
    }

    #[inline(never)]
    pub fn end_reply(&mut self, link: usize) -> Result<(), Cause> {
        let Some(connection) = self.links.get_mut(link) else { unreachable!() };
        let request @ Awaited { api, partitions: 0, .. } = core::mem::take(connection.oldest()) else {
            return Err(Cause::Malformed);
        };
        if api.key == api_versions::KEY && (linked::LARGE_POOL.is_linked() || linked::EXPIRY.is_linked()) {
            connection.round_trip_millis = self.timer.now.tick().wrapping_sub(connection.since.tick()) / 2;
        }
        (connection.correlation, connection.unanswered) =
            (connection.correlation.wrapping_add(1), connection.unanswered - 1);
        connection.postpone(self.timer.now);
        self.admitted |= connection.peer.is_broker();
        #[cfg(feature = "sasl")]
        if connection.phase == Phase::LoggingIn {
            return self.continue_login(link);
        }
        if api.key == api_versions::KEY {
            return self.end_api_versions(link);
        }
        if !core::mem::replace(&mut connection.proven, true) {
            let peer = connection.peer;
            self.reset_backoff(peer);
        }
        self.measure(link, &request);
        if api.key == metadata::KEY {
            self.end_metadata(link);
            #[cfg(all(feature = "metadata", heap))]
            self.end_query();
        }
        Ok(())
    }

    fn end_api_versions(&mut self, link: usize) -> Result<(), Cause> {
        let Versions { produce, has_metadata, has_init_producer_id, .. } = self.link(link).versions;
        if produce == 0 || !has_metadata {
            return Err(Cause::Unsupported);
        }
        if !has_init_producer_id && self.config.is_idempotent() {
            return Err(Cause::NoIdempotence);
        }
        #[cfg(feature = "sasl")]
        if self.begin_login(link)? {
            return Ok(());
        }
        self.make_ready(link);
        Ok(())
    }

    pub(super) fn make_ready(&mut self, link: usize) {
        let connection = self.link(link);
        connection.phase = Phase::Ready;
        let peer = connection.peer;
        self.schedule.down = false;
        self.refused_since = None;
        self.troubles.note_success(peer, false, self.timer.now);
        if cfg!(logs)
            && let Some((host, port)) = self.address(peer)
        {
            emit!(debug, "connected to {}:{}", host, port);
        }
    }
}
