//! InitProducerId, version 3. Its reply starts as that of version 0 does.

use super::Holder;
use crate::common::codec::Writer;
use crate::common::time::Span;
use crate::kafka::wire::init_producer_id::KEY;
pub use crate::kafka::wire::init_producer_id::read;
use crate::kafka::wire::{Api, Encoding};

pub const API: Api = Api { key: KEY, version: 3, encoding: Encoding::Flexible };

/// A `holder` with no producer id fences every other. One with an id gets its next epoch, unless it is fenced.
pub fn write(out: &mut Writer<'_>, holder: Holder<'_>, timeout: Span) {
    API.encoding.string(out, holder.transactional_id);
    out.i32(timeout.0.min(i32::MAX as u32) as i32);
    holder.producer.write(out);
    API.encoding.end_struct(out);
}
