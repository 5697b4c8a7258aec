//! CreatePartitions, version 1. Its reply has the fields of CreateTopics' reply.

pub use super::create_topics::read;
use super::fields::TIMEOUT_MS;
use crate::common::codec::Writer;
use crate::kafka::wire::Api;

pub const API: Api = Api::classic(37, 1);

pub fn write(out: &mut Writer<'_>, name: &str, total: i32, validate_only: bool) {
    out.i32(1); // topics
    out.string(name);
    out.i32(total);
    out.i32(-1); // assignments
    out.i32(TIMEOUT_MS);
    out.i8(validate_only.into());
}
