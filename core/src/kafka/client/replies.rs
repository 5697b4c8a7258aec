//! Taking in the replies of one link: API versions, correlation and throttling.

use super::connection::{Awaited, Phase, Versions};
use super::{Client, NodeId};
use crate::common::linked;
use crate::common::logging::emit;
use crate::common::time::Span;
use crate::kafka::wire::{Api, Fields, Part, api_versions, metadata, produce, producer_id};
use crate::{Cause, ErrorCode};

/// Brokers throttle for seconds. One that asks for longer than this is not believed.
const MAX_THROTTLE: Span = Span::seconds(300);

/// What a [`Part::Produced`] answers.
pub(crate) struct Answered {
    pub broker: NodeId,
    /// The low byte of the request's correlation id.
    pub request: u8,
    pub topic: u16,
    /// The answer goes on to name the records that are bad.
    pub names_records: bool,
}

impl Client {
    /// Takes the next part of a reply off `input`, unless more bytes are needed. The parts that concern the client
    /// have been acted on; those of records and of request managers are the caller's.
    pub fn receive<'a>(
        &mut self,
        link: usize,
        input: &mut &'a [u8],
        fields: &mut Fields<'a>,
    ) -> Result<Option<Part>, Cause> {
        let Some(connection) = self.links.get_mut(link) else { unreachable!() };
        // What it is wanted for may change, so it waits for the next turn.
        connection.wanted = false;
        // A large reply on a slow link is not late while it keeps coming.
        if connection.phase == Phase::Ready && connection.replies.is_under_way() {
            connection.postpone(self.timer.now);
        }
        let expected = (connection.oldest().api, connection.correlation);
        let Some(part) = connection.replies.next(input, expected, fields)? else { return Ok(None) };
        #[cfg(feature = "sasl")]
        connection.login.take_part(part, fields)?;
        match (part, fields.numbers) {
            (Part::Versions, [code, ..]) if code != 0 => return Err(Cause::Broker(ErrorCode(code as i16))),
            (Part::ApiVersionRange, [key, min, max, ..]) => take_version_range(&mut connection.versions, key, min, max),
            (Part::ProducerId, _) => self.take_producer_id(fields)?,
            (Part::ProducedTopic, _) => connection.topic = self.topics.names.find(fields.text),
            (Part::Throttle, [pause, ..]) => {
                connection.topic = None;
                self.throttle(link, Span(pause.max(0) as u32));
            }
            (Part::End, _) => self.end_reply(link)?,
            #[cfg(all(feature = "metadata", heap))]
            _ if self.take_for_query(link, part, fields)? => {}
            _ => self.take_metadata(link, part, fields)?,
        }
        Ok(Some(part))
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
    fn end_reply(&mut self, link: usize) -> Result<(), Cause> {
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
        let Versions { produce, metadata, producer_id, .. } = self.link(link).versions;
        if produce == 0 || !metadata {
            return Err(Cause::Unsupported);
        }
        if !producer_id && self.config.is_idempotent() {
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

#[inline(never)]
fn take_version_range(versions: &mut Versions, key: i32, min: i32, max: i32) {
    let offers = |api: Api| key == api.key.into() && min <= api.version.into() && max >= api.version.into();
    versions.metadata |= offers(metadata::API);
    versions.producer_id |= offers(producer_id::API);
    #[cfg(feature = "consumer")]
    {
        versions.zstd_fetch |= offers(crate::kafka::wire::partitions::ZSTD_FETCH);
    }
    #[cfg(all(feature = "consumer", heap))]
    {
        versions.id_first_join |= offers(crate::kafka::wire::group::ID_FIRST_JOIN);
    }
    let best = max.min(produce::MAX_VERSION);
    if key == produce::KEY.into() && best >= min && best >= produce::MIN_VERSION {
        versions.produce = best as u8;
    }
}
