//! Writing requests to one link, and keeping track of those that are unanswered.

use super::connection::{Awaited, Phase};
use super::{Client, Connection, NodeId};
use crate::Acks;
use crate::common::codec::Writer;
use crate::common::link::{Sample, Throughput};
use crate::common::time::Span;
use crate::kafka::wire::{self, Api, api_versions, init_producer_id, metadata, produce};

impl Client {
    /// Writes the client's own request for `link`, if it has one.
    pub fn write_own(&mut self, link: usize, out: &mut Writer<'_>) -> bool {
        let phase = self.link(link).phase;
        let api = match phase {
            Phase::Opened => {
                self.link(link).phase = Phase::AwaitingVersions;
                api_versions::API
            }
            #[cfg(feature = "sasl")]
            Phase::LoggingIn => return self.write_login(link, out),
            _ if !self.is_least_loaded(link) => return false,
            _ if core::mem::take(&mut self.producer_id.is_due) => init_producer_id::API,
            _ if core::mem::take(&mut self.schedule.needs_metadata) => metadata::API,
            _ => return false,
        };
        let start = self.begin_request(link, api, out);
        match api.key {
            init_producer_id::KEY => self.write_producer_id(out),
            #[cfg(all(feature = "metadata", heap))]
            metadata::KEY if self.write_query(out) => {}
            metadata::KEY => self.write_metadata(out),
            _ => {}
        }
        wire::end_request(out, start, 0);
        self.sent(link, Awaited::new(api));
        true
    }

    /// Whether a request with this key is unanswered on any link.
    pub fn awaits(&self, key: u8) -> bool {
        self.links.iter().any(|link| link.awaited.iter().any(|awaited| awaited.api.key == key))
    }

    pub fn awaits_reply(&self, link: usize) -> bool {
        self.links[link].unanswered > 0
    }

    /// Starts a request, and gives the place of its length for [`wire::end_request`].
    pub fn begin_request(&mut self, link: usize, api: Api, out: &mut Writer<'_>) -> usize {
        let is_answered = api.key != produce::KEY || self.config.required_acks() != Acks::None;
        let correlation = if is_answered { self.link(link).next_correlation().into() } else { wire::UNANSWERED };
        wire::begin_request(out, api, correlation, self.config.client_id.as_str())
    }

    /// The broker of `link`, if records for it were waiting in this turn. It is given once a turn.
    pub fn take_wanted(&mut self, link: usize) -> Option<NodeId> {
        let connection = self.link(link);
        core::mem::take(&mut connection.wanted).then_some(connection.peer.0)
    }

    /// The kind and correlation id of the next request for records, and how many bytes of them it should hold at most,
    /// if the link can take one.
    pub fn next_produce(&mut self, link: usize) -> Option<(Api, u16, u32)> {
        let (throughput, config) = (self.throughput(link), &*self.config);
        let window = throughput.window().min(config.max_in_flight.into());
        // With no answers to go by, a write is timed as one request.
        let (is_timed_alone, connection) = (config.required_acks() == Acks::None, self.link(link));
        let api = produce::api(connection.versions.produce);
        let has_room = u32::from(connection.unanswered) < window && !(is_timed_alone && connection.writing);
        (connection.takes_requests() && has_room).then(|| (api, connection.next_correlation(), throughput.limit()))
    }

    /// Notes a request for records, of `len` bytes before compression.
    pub fn sent_produce(&mut self, link: usize, api: Api, partitions: u16, len: u32) {
        let (api, partitions) =
            if self.config.required_acks() == Acks::None { (Api::NONE, 0) } else { (api, partitions) };
        self.sent(link, Awaited { partitions, len, ..Awaited::new(api) });
        let connection = self.link(link);
        connection.served = connection.served.saturating_add(1);
    }

    pub fn written(&mut self, link: usize) {
        let (now, connection) = (self.timer.now, self.link(link));
        connection.writing = false;
        if connection.is_idle() {
            connection.postpone(now);
        }
        if connection.can_await() && self.config.required_acks() == Acks::None {
            let connection = self.link(link);
            let unanswerable = core::mem::take(connection.slot(connection.unanswered));
            self.measure(link, &unanswerable);
        }
    }

    /// What `link` has been seen to carry.
    pub(super) fn throughput(&mut self, link: usize) -> Throughput {
        let peer = self.link(link).peer;
        self.brokers.throughput(peer.0).map_or(Throughput::UNKNOWN, |throughput| *throughput)
    }

    /// Learns from a request that has got through, if it held records.
    pub(super) fn measure(&mut self, link: usize, request: &Awaited) {
        let &mut Connection { peer, since, throttled, round_trip_millis, .. } = self.link(link);
        let (now, is_timed) = (self.timer.now, self.times_requests());
        let Some(throughput) = self.brokers.throughput(peer.0).filter(|_| request.len > 0) else { return };
        let elapsed = Span(if throttled { since } else { now }.tick().wrapping_sub(request.sent_tick));
        let sample =
            Sample { len: request.len, in_flight: request.in_flight, elapsed, round_trip: Span(round_trip_millis) };
        if is_timed {
            throughput.answered(&sample, self.config.request_timeout)
        } else {
            throughput.carried(request.len)
        }
        if !throttled {
            self.troubles.note_success(peer, true, now);
        }
    }

    pub(super) fn sent(&mut self, link: usize, awaited: Awaited) {
        let now = self.timer.now;
        self.link(link).sent(awaited, now);
    }
}
