//! Writing requests to one link, and keeping track of those that are unanswered.

use super::connection::{Awaited, Phase};
use super::{Cluster, NodeId};
use crate::Acks;
use crate::wire::{self, Api, Writer, api_versions, metadata, produce, producer_id};

impl Cluster {
    /// Writes the cluster's own request for `link`, if it has one.
    pub fn write_own(&mut self, link: usize, out: &mut Writer<'_>) -> bool {
        let phase = self.link(link).phase;
        let api = match phase {
            Phase::Opened => {
                self.link(link).phase = Phase::Greeting;
                api_versions::API
            }
            #[cfg(feature = "sasl")]
            Phase::LoggingIn => return self.write_login(link, out),
            _ if !self.runs_errands(link) => return false,
            _ if core::mem::take(&mut self.producer_id.is_due) => producer_id::API,
            _ if core::mem::take(&mut self.schedule.needs_metadata) => metadata::API,
            _ => return false,
        };
        let start = self.begin_request(link, api, out);
        match api.key {
            producer_id::KEY => self.write_producer_id(out),
            #[cfg(all(feature = "metadata", heap))]
            metadata::KEY if self.write_survey(out) => {}
            metadata::KEY => self.write_metadata(out),
            _ => {}
        }
        wire::end_request(out, start, 0);
        self.sent(link, Awaited { api, partitions: 0 });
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
        let is_answered = api.key != produce::KEY || self.config.acks != Acks::None;
        let correlation = if is_answered { self.link(link).next_correlation().into() } else { wire::UNANSWERED };
        wire::begin_request(out, api, correlation, self.config.client_id.as_str())
    }

    /// The broker of `link`, if records for it were waiting in this turn. It is given once a turn.
    pub fn take_wanted(&mut self, link: usize) -> Option<NodeId> {
        let connection = self.link(link);
        core::mem::take(&mut connection.wanted).then_some(connection.peer.0)
    }

    /// The kind and correlation id of the next request for records, if the link can take one.
    pub fn next_produce(&mut self, link: usize) -> Option<(Api, u16)> {
        let (window, connection) = (self.config.max_in_flight, self.link(link));
        let api = Api { key: produce::KEY, version: connection.versions.produce };
        (connection.takes_requests() && connection.unanswered < window).then(|| (api, connection.next_correlation()))
    }

    /// Notes a request for records.
    pub fn sent_produce(&mut self, link: usize, api: Api, partitions: u16) {
        self.sent(link, if self.config.acks == Acks::None { Awaited::default() } else { Awaited { api, partitions } });
        let connection = self.link(link);
        connection.served = connection.served.saturating_add(1);
    }

    pub fn written(&mut self, link: usize) {
        let (now, connection) = (self.timer.now, self.link(link));
        connection.writing = false;
        if connection.is_idle() {
            connection.postpone(now);
        }
    }

    pub(super) fn sent(&mut self, link: usize, awaited: Awaited) {
        let now = self.timer.now;
        self.link(link).sent(awaited, now);
    }
}
