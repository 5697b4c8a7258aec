//! Writing requests to one link, and reading their replies.
//!
//! Each request in flight names its [`Owner`], which reads the reply. The client owns ApiVersions, Metadata and SASL.

use core::mem;

use super::Client;
use super::brokers::NO_LEADER;
use super::connection::{Owner, Phase, Request};
use super::metadata::MetadataUpdate;
use super::session;
use crate::Cause;
use crate::common::codec::Writer;
use crate::common::gated::Gated;
use crate::common::link::Throughput;
use crate::common::linked;
use crate::common::logging::emit;
use crate::common::peer::Peer;
use crate::common::time::Span;
use crate::kafka::wire::{self, Api, Decoder, api_versions, metadata};

/// Brokers throttle for seconds. One that asks for longer than this is not believed.
const MAX_THROTTLE: Span = Span::seconds(300);

impl Client {
    /// Writes a request's header, and gives its place for [`Self::end_request`].
    pub fn begin_request(&mut self, link: usize, api: Api, out: &mut Writer<'_>) -> usize {
        self.links.get(link).begin_request(api, &self.context.config, out)
    }

    /// Ends the request that began at `start`. Its reply will go to `owner`.
    pub fn end_request(&mut self, link: usize, api: Api, owner: Owner, start: usize, out: &mut Writer<'_>) {
        wire::end_request(out, start, 0);
        self.links.get(link).sent(Request::new(api, owner), self.context.timer.now);
    }

    /// Writes the client's own request for `link`, if it has one.
    pub fn write_own(&mut self, link: usize, out: &mut Writer<'_>) -> bool {
        let (is_least_loaded, connection) = (self.links.is_least_loaded(link), self.links.get(link));
        let api = match connection.phase {
            Phase::Opened => {
                connection.phase = Phase::AwaitingVersions;
                api_versions::API
            }
            Phase::LoggingIn if session::IS_ENABLED => {
                return self.logins.write(connection, &mut self.health.troubles, &mut self.context, out);
            }
            _ if is_least_loaded && mem::take(&mut self.metadata.is_needed) => {
                self.metadata.choose_version(connection.versions)
            }
            _ => return false,
        };
        let start = self.begin_request(link, api, out);
        if api.key == metadata::KEY {
            self.metadata.write_request(api, out, &mut self.context);
            self.links.brokers.sought = self.links.unknown_broker;
        }
        self.end_request(link, api, Owner::Client, start, out);
        true
    }

    /// The most bytes of records that the next request on `link` should hold, if the link can take one.
    pub fn room_for_records(&mut self, link: usize, expects_reply: bool) -> Option<u32> {
        let peer = self.links.get(link).peer;
        let throughput = self.links.brokers.throughput(peer.0).map_or(Throughput::UNKNOWN, |known| *known);
        let connection = self.links.get(link);
        let window = throughput.window().min(connection.max_in_flight(&self.context.config).into());
        // With no replies to go by, a write is timed as one request.
        let has_room = u32::from(connection.unanswered) < window && (expects_reply || !connection.is_writing);
        (connection.takes_requests() && has_room).then_some(throughput.limit())
    }

    /// Notes a request that holds records, and is `len` bytes long before compression.
    pub fn sent_records(&mut self, link: usize, request: Request, len: u32) {
        let connection = self.links.get(link);
        connection.sent(Request { len, ..request }, self.context.timer.now);
        connection.served = connection.served.saturating_add(1);
    }

    /// All of the link's write has gone to its socket.
    pub fn written(&mut self, link: usize) {
        let connection = self.links.get(link);
        connection.is_writing = false;
        if connection.is_idle() {
            connection.postpone(self.context.timer.now);
        }
        if linked::WEAKER_DELIVERY.is_linked() && connection.can_await() {
            let unanswerable = connection.take_unanswerable();
            self.note_carried(link, &unanswerable);
        }
    }

    /// Gives the owner and the key of the request whose reply is under way on `link`, or `None` if more bytes are needed.
    pub fn begin_reply(&mut self, link: usize, reply: &mut Decoder<'_>) -> Result<Option<(Owner, u8)>, Cause> {
        let connection = self.links.get(link);
        // The reply may change what the link is wanted for, so the link waits for the next turn.
        connection.is_wanted = false;
        let &mut Request { api, owner, .. } = connection.oldest();
        if !reply.begin(api, connection.correlation)? {
            return Ok(None);
        }
        // A large reply on a slow link is not late while it keeps coming.
        if connection.is_ready() {
            connection.postpone(self.context.timer.now);
        }
        Ok(Some((owner, api.key)))
    }

    /// Takes in what has arrived of the reply to the client's own request `key`. Stops to give each thing that a
    /// Metadata reply says of a topic.
    #[inline(always)]
    pub fn receive_own(&mut self, link: usize, key: u8, reply: &mut Decoder<'_>) -> Option<MetadataUpdate> {
        if key != metadata::KEY {
            self.links.get(link).receive_handshake(key, reply);
            return None;
        }
        loop {
            let update = match metadata::read(reply)? {
                metadata::Event::Broker { id, host, port } => {
                    self.metadata.lists_brokers = true;
                    self.links
                        .take_broker(link, id, host, port, &self.context)
                        .unwrap_or_else(|cause| reply.fail(cause));
                    None
                }
                metadata::Event::Cluster { id } => self.cluster.take(id).then(|| {
                    self.metadata.forget_all();
                    MetadataUpdate::NewCluster
                }),
                metadata::Event::Topic { code, name, uuid, partitions } => {
                    let update = self.metadata.begin_topic(name, code, partitions, &self.context);
                    self.metadata.take_uuid(uuid);
                    update
                }
                metadata::Event::Partition { index, leader, leader_epoch } => {
                    self.metadata.leader_epoch = Gated::new(leader_epoch);
                    self.metadata.take_partition(index, leader.max(NO_LEADER))
                }
            };
            if update.is_some() {
                return update;
            }
        }
    }

    /// The oldest request on `link` has been answered. Gives the last thing that a Metadata reply says, if there is one.
    #[inline(always)]
    pub fn end_reply(&mut self, link: usize) -> Result<Option<MetadataUpdate>, Cause> {
        let connection = self.links.get(link);
        let (request, peer) = (connection.end_reply(self.context.timer.now)?, connection.peer);
        // Only a Metadata reply gives a broker's address, so an earlier connection has been let in.
        self.health.was_admitted |= peer.is_broker();
        if !connection.is_ready() {
            if self.logins.advance(connection, &self.context)? {
                connection.phase = Phase::Ready;
                self.health.note_ready(peer, self.context.timer.now);
                self.log_connected(peer);
            }
            return Ok(None);
        }
        if !mem::replace(&mut connection.is_proven, true) {
            self.links.reset_backoff(peer);
        }
        self.note_carried(link, &request);
        if request.owner != Owner::Client {
            return Ok(None);
        }
        self.metadata.end_reply(&self.context);
        let unlisted = mem::replace(&mut self.links.brokers.sought, NO_LEADER);
        Ok((unlisted != NO_LEADER).then(|| {
            self.metadata.outdate_all();
            MetadataUpdate::BrokerGone(unlisted)
        }))
    }

    /// The broker has asked for a pause on `link`.
    pub fn throttle(&mut self, link: usize, pause: Span) {
        let connection = self.links.get(link);
        connection.postpone(self.context.timer.after(pause.min(MAX_THROTTLE)));
        if pause > Span(0) {
            connection.is_throttled = true;
            let peer = connection.peer;
            self.report_at(Cause::Throttled, Some(peer), true);
        }
    }

    fn log_connected(&self, peer: Peer) {
        if linked::HAS_LOGS
            && let Some((host, port)) = self.links.brokers.address(peer, &self.context.config)
        {
            emit!(debug, "connected to {}:{}", host, port);
        }
    }

    /// `request` has got through. If it held records, the link has shown that it works.
    fn note_carried(&mut self, link: usize, request: &Request) {
        if self.links.measure(link, request, &self.context).is_some()
            && let connection = self.links.get(link)
            && !connection.is_throttled
        {
            self.health.troubles.note_success(connection.peer, true, self.context.timer.now);
        }
    }
}
