//! What the admin requests and their replies have in common.

use alloc::string::String;
use alloc::vec::Vec;

use crate::ErrorCode;
use crate::common::codec::Writer;
use crate::kafka::wire::consumer::group::embedded::NamedPartitions;
use crate::kafka::wire::consumer::group::{self, read_text};
use crate::kafka::wire::{Api, Decoder};

/// How long the controller may take over a change. It is half of the default `request.timeout.ms`.
pub(super) const TIMEOUT_MS: i32 = 15_000;

/// The controller's answer about one topic.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Status {
    pub code: ErrorCode,
    /// It is empty if the broker gives none.
    pub message: String,
}

/// What a coordinator says of a group, under either protocol.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct DescribedGroup {
    pub code: ErrorCode,
    pub state: String,
    pub members: Vec<DescribedMember>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct DescribedMember {
    pub id: String,
    /// It is empty unless the member is static.
    pub instance_id: String,
    pub client_id: String,
    pub host: String,
    pub partitions: NamedPartitions,
}

/// Gives a decoder for the whole `body` of a reply to `api`.
pub fn decoder(body: &[u8], api: Api) -> Decoder<'_> {
    let mut position = group::decoder(body, api.encoding).cursor.position;
    position.version = api.version;
    Decoder::new(position, body)
}

/// Starts a request's list of one topic or group.
pub(super) fn begin_only_item(out: &mut Writer<'_>, api: Api) {
    api.encoding.begin_array(out).end(out, 1);
}

/// Reads up to the start of a reply's only topic or group.
pub(super) fn enter_only_item(reply: &mut Decoder<'_>) -> Option<()> {
    let (_throttle, count) = (reply.throttle(), reply.array_len());
    (reply.emit(count)? == 1).then_some(())
}

pub(super) fn read_status(reply: &mut Decoder<'_>) -> Option<Status> {
    Some(Status { code: reply.error_code(), message: read_text(reply)? })
}
