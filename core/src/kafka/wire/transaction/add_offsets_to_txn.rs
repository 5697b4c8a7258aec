//! AddOffsetsToTxn, version 1.

use super::Holder;
use crate::ErrorCode;
use crate::common::codec::Writer;
use crate::kafka::wire::{Api, Decoder};

pub const API: Api = Api::classic(25, 1);

pub fn write(out: &mut Writer<'_>, holder: Holder<'_>, group_id: &str) {
    holder.write(out, API);
    out.string(group_id);
}

pub fn read(reply: &mut Decoder<'_>) -> Option<ErrorCode> {
    reply.next_step()?;
    let (_throttle, code) = (reply.throttle(), reply.error_code());
    reply.finish();
    reply.emit(code)
}
