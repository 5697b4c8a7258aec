//! InitProducerId, version 0.

use super::batch::Identity;
use super::{Api, Reader, Writer};
use crate::ErrorCode;

pub const KEY: u8 = 22;
pub const API: Api = Api { key: KEY, version: 0 };

pub type Reply = Result<Identity, ErrorCode>;

pub fn write(out: &mut Writer<'_>) {
    out.i16(-1); // No transactional id,
    out.i32(i32::MAX); // so this timeout is unused.
}

pub fn read(reader: &mut Reader<'_>) -> Option<Reply> {
    let _throttle = reader.i32()?;
    let code = ErrorCode(reader.i16()?);
    let identity = Identity { id: reader.i64()?, epoch: reader.i16()? };
    Some(if code == ErrorCode::NONE { Ok(identity) } else { Err(code) })
}
