//! Requests and their replies on one link: the greeting, correlation and throttling.

use super::connection::{Awaited, Phase, Versions};
use super::{Cluster, NodeId};
use crate::logging::emit;
use crate::time::Span;
use crate::wire::{self, Api, Event, Writer, api_versions, metadata, produce, producer_id};
use crate::{Cause, ErrorCode};

/// Brokers throttle for seconds. One that asks for longer than this is not believed.
const MAX_THROTTLE: Span = Span::seconds(300);

/// The part of a reply that concerns the cluster's user.
pub(crate) enum Reply {
    ProducerId(producer_id::Reply),
    Produced {
        broker: NodeId,
        request: u8,
        topic: u16,
        partition: u16,
        code: ErrorCode,
        offset: i64,
    },
    /// The next part of the reply is for a guest to read.
    #[cfg(feature = "consumer")]
    Guest,
}

impl Cluster {
    /// Writes the cluster's own request for `link`, if it has one.
    pub fn write_own(&mut self, link: usize, out: &mut Writer<'_>) -> bool {
        if self.links[link].phase == Phase::Opened {
            self.links[link].phase = Phase::Greeting;
            let start = self.begin_request(link, api_versions::API, out);
            wire::end_request(out, start, 0);
            return true;
        }
        #[cfg(feature = "sasl")]
        if self.links[link].phase == Phase::LoggingIn {
            return self.write_login(link, out);
        }
        let due = self.runs_errands(link) && core::mem::take(&mut self.schedule.needs_metadata);
        #[cfg(all(feature = "metadata", heap))]
        if due && self.write_survey(link, out) {
            return true;
        }
        if due {
            self.write_metadata(link, out);
        }
        due
    }

    /// Whether a request of this kind is unanswered on any link.
    pub fn awaits(&self, api: Api) -> bool {
        self.links.iter().any(|link| link.awaited.iter().any(|awaited| awaited.api == api))
    }

    pub fn awaits_reply(&self, link: usize) -> bool {
        !self.links[link].awaited.is_empty()
    }

    /// Starts a request that expects a reply, and gives the place of its length for [`wire::end_request`].
    pub fn begin_request(&mut self, link: usize, api: Api, out: &mut Writer<'_>) -> usize {
        let start = wire::begin_request(out, api, self.next_correlation(link).into(), self.config.client_id.as_str());
        self.sent(link, Some(Awaited { api, partitions: 0 }));
        start
    }

    /// The broker of `link`, if records for it were waiting in this turn. It is given once a turn.
    pub fn take_wanted(&mut self, link: usize) -> Option<NodeId> {
        let connection = &mut self.links[link];
        connection.peer.broker().filter(|_| core::mem::take(&mut connection.wanted))
    }

    /// The kind and correlation id of the next request for records, if the link can take one.
    pub fn next_produce(&self, link: usize) -> Option<(Api, u16)> {
        let connection = &self.links[link];
        let api = Api { key: produce::KEY, version: connection.versions.produce };
        let has_room = connection.awaited.len() < self.config.max_in_flight.into();
        (connection.takes_requests() && has_room).then(|| (api, self.next_correlation(link)))
    }

    /// Notes a request for records. Unless `answered`, the broker will not reply to it.
    pub fn sent_produce(&mut self, link: usize, api: Api, partitions: u16, answered: bool) {
        self.sent(link, answered.then_some(Awaited { api, partitions }));
        self.links[link].served = self.links[link].served.saturating_add(1);
    }

    pub fn written(&mut self, link: usize) {
        let connection = &mut self.links[link];
        connection.writing = false;
        if connection.is_idle() {
            connection.since = connection.since.max(self.timer.now);
        }
    }

    /// Takes replies off `input` until one concerns the caller, or more bytes are needed.
    pub fn receive(&mut self, link: usize, input: &mut &[u8]) -> Result<Option<Reply>, Cause> {
        loop {
            let connection = &mut self.links[link];
            // What it is wanted for may change, so it waits for the next turn.
            connection.wanted = false;
            let expected = connection.awaited.first().map(|awaited| (connection.correlation.into(), awaited.api));
            let Some(event) = connection.replies.next(input, expected)? else { return Ok(None) };
            #[cfg(feature = "sasl")]
            if let Event::Versions(event) = &event {
                connection.login.take_version(event);
            }
            match event {
                #[cfg(feature = "sasl")]
                Event::Sasl(event) => connection.login.take_event(event)?,
                Event::Versions(event) => take_version(&mut connection.versions, event)?,
                #[cfg(all(feature = "metadata", heap))]
                Event::Metadata(event) => self.take_for_survey(link, event)?,
                #[cfg(not(all(feature = "metadata", heap)))]
                Event::Metadata(event) => self.take_metadata(link, event)?,
                Event::ProducerId(reply) => return Ok(Some(Reply::ProducerId(reply))),
                Event::Produce(produce::Event::Topic(name)) => connection.topic = self.topics.names.find(name),
                Event::Produce(produce::Event::Partition { index, code, offset }) => {
                    let mut reply = || {
                        let awaited = connection.awaited.first_mut()?;
                        awaited.partitions = awaited.partitions.checked_sub(1)?;
                        let (broker, request) = (connection.peer.broker()?, connection.correlation as u8);
                        let (topic, partition) = (connection.topic?, index.try_into().ok()?);
                        Some(Reply::Produced { broker, request, topic, partition, code, offset })
                    };
                    return reply().map(Some).ok_or(Cause::Malformed);
                }
                Event::Produce(produce::Event::Throttle(pause)) => {
                    connection.topic = None;
                    self.throttle(link, pause);
                }
                #[cfg(feature = "consumer")]
                Event::Guest => return Ok(Some(Reply::Guest)),
                Event::End => self.end_reply(link)?,
            }
        }
    }

    /// The broker has asked for a pause on `link`.
    pub fn throttle(&mut self, link: usize, pause: Span) {
        let connection = &mut self.links[link];
        connection.throttled |= pause > Span(0);
        connection.since = connection.since.max(self.timer.now + pause.min(MAX_THROTTLE));
    }

    pub(super) fn next_correlation(&self, link: usize) -> u16 {
        self.links[link].correlation.wrapping_add(self.links[link].awaited.len() as u16)
    }

    pub(super) fn sent(&mut self, link: usize, awaited: Option<Awaited>) {
        let connection = &mut self.links[link];
        if connection.is_idle() && connection.phase == Phase::Ready {
            connection.since = self.timer.now;
        }
        connection.writing = true;
        if let Some(awaited) = awaited {
            _ = connection.awaited.push(awaited);
        }
    }

    fn end_reply(&mut self, link: usize) -> Result<(), Cause> {
        let connection = &mut self.links[link];
        let Some(&Awaited { api, partitions: 0 }) = connection.awaited.first() else { return Err(Cause::Malformed) };
        connection.awaited.remove(0);
        connection.correlation = connection.correlation.wrapping_add(1);
        connection.since = connection.since.max(self.timer.now);
        #[cfg(any(feature = "sasl", feature = "tls"))]
        if connection.peer.broker().is_some() {
            self.admitted = true;
        }
        #[cfg(feature = "sasl")]
        if connection.phase == Phase::LoggingIn {
            return self.continue_login(link);
        }
        if api == api_versions::API {
            return self.end_greeting(link);
        }
        if !core::mem::replace(&mut connection.proven, true) {
            self.forgive(link);
        }
        if api == metadata::API {
            self.end_metadata(link);
            #[cfg(all(feature = "metadata", heap))]
            self.end_survey();
        }
        Ok(())
    }

    fn end_greeting(&mut self, link: usize) -> Result<(), Cause> {
        let connection = &mut self.links[link];
        let Versions { produce, metadata, producer_id, .. } = connection.versions;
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
        let connection = &mut self.links[link];
        connection.phase = Phase::Ready;
        let peer = connection.peer;
        self.down = false;
        // Trouble with a bootstrap address is over once any broker answers.
        if matches!(self.trouble, Some((_, Some(with))) if with == peer || with.broker().is_none()) {
            self.clear_trouble();
        }
        if cfg!(any(feature = "log", feature = "defmt")) {
            let (host, port) = self.address(peer);
            emit!(debug, "connected to {}:{}", host, port);
        }
    }
}

fn take_version(versions: &mut Versions, event: api_versions::Event) -> Result<(), Cause> {
    let (key, min, max) = match event {
        api_versions::Event::Status(ErrorCode::NONE) => return Ok(()),
        api_versions::Event::Status(code) => return Err(Cause::Broker(code)),
        api_versions::Event::Offer { key, min, max } => (key, min, max),
    };
    let offers = |api: Api| key == api.key.into() && (min..=max).contains(&api.version.into());
    versions.metadata |= offers(metadata::API);
    versions.producer_id |= offers(producer_id::API);
    #[cfg(feature = "consumer")]
    {
        versions.zstd_fetch |= offers(wire::partitions::ZSTD_FETCH);
    }
    let best = max.min(produce::MAX_VERSION);
    if key == produce::KEY.into() && best >= min.max(produce::MIN_VERSION) {
        versions.produce = best as u8;
    }
    Ok(())
}
