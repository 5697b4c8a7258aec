//! EndTxn, versions 1 and 5.

use super::{Dialect, Holder};
use crate::ErrorCode;
use crate::common::codec::Writer;
use crate::kafka::wire::batch::ProducerIdAndEpoch;
use crate::kafka::wire::{Api, Decoder, Encoding};

pub const KEY: u8 = 26;
/// From this version on, the end of a transaction raises the epoch.
const WITH_NEXT_EPOCH: u8 = 5;

pub fn api(dialect: Dialect) -> Api {
    match dialect {
        Dialect::V1 => Api::classic(KEY, 1),
        Dialect::V2 => Api { key: KEY, version: WITH_NEXT_EPOCH, encoding: Encoding::Flexible },
    }
}

pub fn write(out: &mut Writer<'_>, api: Api, holder: Holder<'_>, commits: bool) {
    holder.write(out, api);
    out.i8(commits.into());
    api.encoding.end_struct(out);
}

pub struct Reply {
    pub code: ErrorCode,
    /// What the next transaction runs under, in [`Dialect::V2`].
    pub producer: Option<ProducerIdAndEpoch>,
}

pub fn read(reply: &mut Decoder<'_>) -> Option<Reply> {
    reply.next_step()?;
    let (_throttle, code) = (reply.throttle(), reply.error_code());
    let producer =
        (reply.version() >= WITH_NEXT_EPOCH).then(|| ProducerIdAndEpoch { id: reply.i64(), epoch: reply.i16() });
    reply.finish();
    reply.emit(Reply { code, producer })
}
