//! InitProducerId, version 0.

use super::batch::ProducerIdAndEpoch;
use super::{Api, Decoder, Writer};
use crate::ErrorCode;

pub const KEY: u8 = 22;
pub const API: Api = Api::classic(KEY, 0);

/// Writes the body of a request from a producer that has no transactions.
pub fn write(out: &mut Writer<'_>) {
    out.i16(-1); // transactional_id: null
    out.i32(i32::MAX); // transaction_timeout_ms: unused
}

pub struct Reply {
    pub code: ErrorCode,
    pub producer: ProducerIdAndEpoch,
}

pub fn read(reply: &mut Decoder<'_>) -> Option<Reply> {
    reply.next_step()?;
    let (_throttle, code) = (reply.i32(), reply.error_code());
    let producer = ProducerIdAndEpoch { id: reply.i64(), epoch: reply.i16() };
    reply.finish();
    reply.emit(Reply { code, producer })
}
