//! ApiVersions, version 3, for the cluster's feature levels. Kafka has it from 2.4 on.

use crate::ErrorCode;
use crate::common::codec::Writer;
use crate::kafka::wire::{Api, Decoder, Encoding, START, Step, api_versions};

pub const API: Api = Api { key: api_versions::KEY, version: 3, encoding: Encoding::Flexible };

const FINALIZED_FEATURES_TAG: u32 = 2;

pub fn write(out: &mut Writer<'_>) {
    API.encoding.string(out, env!("CARGO_PKG_NAME"));
    API.encoding.string(out, env!("CARGO_PKG_VERSION"));
    API.encoding.end_struct(out);
}

pub struct Reply {
    pub code: ErrorCode,
    /// The level of `transaction.version`. It is zero if the cluster has none.
    pub transaction_version: i16,
}

const RANGES: Step = 1;
const TAGS: Step = 2;
const FEATURES: Step = 3;

pub fn read(reply: &mut Decoder<'_>) -> Option<Reply> {
    let (code, transaction_version) = loop {
        match reply.next_step()? {
            START => match reply.error_code() {
                ErrorCode::NONE => {
                    reply.begin_array();
                    reply.go_to(RANGES);
                }
                code => break (code, 0),
            },
            RANGES if reply.next_item() => {
                reply.skip_bytes(6);
                reply.end_struct();
            }
            RANGES => {
                let (_throttle, _tag_count) = (reply.throttle(), reply.uvarint());
                reply.go_to(TAGS);
            }
            TAGS if reply.remaining() > 0 => match (reply.uvarint(), reply.uvarint()) {
                (FINALIZED_FEATURES_TAG, _) => {
                    reply.begin_array();
                    reply.go_to(FEATURES);
                }
                (_, len) => reply.skip_bytes(len),
            },
            FEATURES if reply.next_item() => match (reply.string(), reply.i16(), reply.i16()) {
                (b"transaction.version", max_level, _min_level) => break (ErrorCode::NONE, max_level),
                _ => reply.end_struct(),
            },
            _ => break (ErrorCode::NONE, 0),
        }
    };
    reply.finish();
    reply.emit(Reply { code, transaction_version })
}
