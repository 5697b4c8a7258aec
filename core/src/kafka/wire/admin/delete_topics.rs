//! DeleteTopics, versions 3 and 6. Version 6 is flexible.

use super::fields::{Status, TIMEOUT_MS, begin_only_item, enter_only_item, read_status};
use crate::common::codec::Writer;
use crate::kafka::wire::{Api, Decoder, Encoding, TopicUuid};

pub const BY_NAME: Api = Api::classic(20, 3);
/// Kafka has this version from 2.8 on.
pub const BY_ID: Api = Api { key: 20, version: 6, encoding: Encoding::Flexible };

pub fn write_by_name(out: &mut Writer<'_>, name: &str) {
    begin_only_item(out, BY_NAME);
    out.string(name);
    out.i32(TIMEOUT_MS);
}

pub fn write_by_id(out: &mut Writer<'_>, uuid: TopicUuid) {
    begin_only_item(out, BY_ID);
    out.i8(0); // name: null
    out.bytes(&uuid.0);
    BY_ID.encoding.end_struct(out);
    out.i32(TIMEOUT_MS);
    BY_ID.encoding.end_struct(out);
}

pub fn read(reply: &mut Decoder<'_>) -> Option<Status> {
    enter_only_item(reply)?;
    let _name = reply.string();
    if reply.version() == BY_ID.version {
        let _uuid = reply.uuid();
        return read_status(reply);
    }
    let code = reply.error_code();
    reply.emit(Status { code, ..Status::default() })
}
