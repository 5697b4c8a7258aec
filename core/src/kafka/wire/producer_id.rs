//! InitProducerId, version 0.

use super::{Api, Writer};

pub const KEY: u8 = 22;
pub const API: Api = Api { key: KEY, version: 0 };

pub fn write(out: &mut Writer<'_>) {
    out.i16(-1); // No transactional id,
    out.i32(i32::MAX); // so this timeout is unused.
}
