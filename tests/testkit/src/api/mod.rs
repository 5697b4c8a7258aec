//! Request handlers, one file for each family of APIs. A new API is a handler and a row in [`APIS`].

mod admin;
mod fetch;
mod group;
mod metadata;
mod offsets;
mod produce;
mod producer_id;
pub(crate) mod sasl;
mod transaction;
mod versions;

use crate::{
    Request,
    cluster::{
        fault::{Effect, Subject},
        state::{Connection, State},
    },
};
use anyhow::{Result, bail, ensure};
use bytes::Bytes;
use kafka_protocol::{
    ResponseError,
    messages::{ApiKey, ResponseHeader},
    protocol::{Decodable, Encodable, HeaderVersion},
};
use std::{
    ops::RangeInclusive,
    time::{Duration, SystemTime},
};

/// An error means that the request was malformed: it is a violation, and closes the connection.
type Handler = fn(&mut Call) -> Result<Answer>;

const APIS: &[(ApiKey, RangeInclusive<i16>, Handler)] = &[
    (ApiKey::Produce, 3..=12, produce::handle),
    (ApiKey::Metadata, 1..=12, metadata::handle),
    (ApiKey::ApiVersions, 0..=3, versions::handle),
    (ApiKey::InitProducerId, 0..=4, producer_id::handle),
    (ApiKey::Fetch, 4..=13, fetch::handle),
    (ApiKey::ListOffsets, 1..=5, offsets::list),
    (ApiKey::OffsetForLeaderEpoch, 2..=4, offsets::for_leader_epoch),
    (ApiKey::OffsetCommit, 2..=9, group::commit),
    (ApiKey::OffsetFetch, 2..=7, group::committed),
    (ApiKey::FindCoordinator, 0..=2, group::find_coordinator),
    (ApiKey::JoinGroup, 2..=5, group::join),
    (ApiKey::Heartbeat, 0..=3, group::heartbeat),
    (ApiKey::LeaveGroup, 0..=2, group::leave),
    (ApiKey::SyncGroup, 0..=3, group::sync),
    (ApiKey::ConsumerGroupHeartbeat, 0..=1, group::consumer_heartbeat),
    (ApiKey::AddPartitionsToTxn, 0..=3, transaction::add_partitions),
    (ApiKey::AddOffsetsToTxn, 0..=4, transaction::add_offsets),
    (ApiKey::TxnOffsetCommit, 0..=5, transaction::commit_offsets),
    (ApiKey::EndTxn, 0..=5, transaction::end),
    (ApiKey::CreateTopics, 2..=4, admin::create_topics),
    (ApiKey::CreatePartitions, 0..=3, admin::create_partitions),
    (ApiKey::DeleteTopics, 1..=6, admin::delete_topics),
    (ApiKey::ListGroups, 0..=3, admin::list_groups),
    (ApiKey::DescribeGroups, 0..=5, admin::describe_groups),
    (ApiKey::ConsumerGroupDescribe, 0..=0, admin::describe_consumer_groups),
    (ApiKey::SaslHandshake, 1..=1, sasl::handshake),
    (ApiKey::SaslAuthenticate, 0..=2, sasl::authenticate),
];

pub(crate) enum Answer {
    Reply(Vec<u8>),
    /// A reply, after which the connection is ignored for a while.
    Throttled(Vec<u8>, Duration),
    /// No reply yet. The request is looked at again at this time, and whenever anything happens. For a fetch, that is
    /// when [`State::changes`] rises.
    Later(SystemTime),
    Nothing,
    Close,
}

/// One request, and all that its handler may touch.
pub(crate) struct Call<'a> {
    pub state: &'a mut State,
    pub connection: &'a mut Connection,
    pub correlation_id: i32,
    pub body: Bytes,
    /// When the request came, if it has been put off since.
    pub waiting_since: Option<SystemTime>,
    /// Its entry in the history, for the handler to complete.
    pub request: Request,
}

/// An error that a test asked for.
#[derive(Clone, Copy)]
struct Injected {
    error: ResponseError,
    after_append: bool,
}

pub(crate) fn handle(call: &mut Call) -> Result<Answer> {
    if !sasl::admits(call) {
        return Ok(Answer::Close);
    }
    let Request { api, version, .. } = call.request;
    let row = offered(call.state).find(|(key, ..)| *key == api);
    match row {
        Some((_, versions, handler)) if versions.contains(&version) => handler(call),
        _ if api == ApiKey::ApiVersions => versions::refuse(call),
        _ => bail!("{api:?} v{version} was not offered"),
    }
}

fn offered(state: &State) -> impl Iterator<Item = (ApiKey, RangeInclusive<i16>, Handler)> {
    APIS.iter().filter_map(|(api, versions, handler)| {
        let cap = state.settings.max_versions.get(&(*api as i16));
        let max = *versions.end().min(cap.unwrap_or(&i16::MAX));
        (max >= 0).then_some((*api, max.min(*versions.start())..=max, *handler))
    })
}

/// The error code that a reply gives for `result`.
fn code<T>(result: Result<T, ResponseError>) -> i16 {
    result.err().map_or(0, |error| error.code())
}

impl Call<'_> {
    fn decode<T: Decodable>(&mut self) -> Result<T> {
        let request = T::decode(&mut self.body, self.request.version)?;
        let api = self.request.api;
        ensure!(self.body.is_empty(), "bytes after a {api:?} request");
        Ok(request)
    }

    fn encode<T: Encodable + HeaderVersion>(&self, response: &T) -> Result<Vec<u8>> {
        self.encode_as(response, self.request.version)
    }

    fn encode_as<T: Encodable + HeaderVersion>(&self, body: &T, version: i16) -> Result<Vec<u8>> {
        let mut frame = vec![0; 4];
        ResponseHeader::default()
            .with_correlation_id(self.correlation_id)
            .encode(&mut frame, T::header_version(version))?;
        body.encode(&mut frame, version)?;
        let length = frame.len() as u32 - 4;
        frame[..4].copy_from_slice(&length.to_be_bytes());
        Ok(frame)
    }

    fn injected(&mut self, topic: Option<&str>, partition: Option<i32>) -> Option<Injected> {
        let subject = Some(Subject { topic, partition });
        let (api, broker) = (self.request.api, self.connection.broker);
        let fault = self.state.faults.take(api, broker, subject)?;
        let Effect::Error(error) = fault.effect else {
            return None;
        };
        Some(Injected { error, after_append: fault.after_append })
    }

    /// The code of an injected error about the whole request, or 0.
    fn injected_code(&mut self) -> i16 {
        self.injected(None, None).map_or(0, |it| it.error.code())
    }

    fn now_ms(&self) -> i64 {
        let since_1970 = self.request.at.duration_since(SystemTime::UNIX_EPOCH);
        since_1970.unwrap_or_default().as_millis() as i64
    }

    pub fn finish(self) {
        if self.state.settings.keep_history && self.waiting_since.is_none() {
            self.state.requests.push(self.request);
        }
    }
}
