//! Kafka's bytes. This module encodes requests and batches, and parses replies as a stream. It keeps no time.
//!
//! Each request has one module, named as Kafka names the request. The module holds the request's key and versions, its
//! encoder, and a function `read` that gives the reply's next event. [`ReplyStream`] shows how it is called.

#[cfg_attr(not(all(feature = "admin", heap)), path = "no_admin.rs")]
pub mod admin;
pub mod api_versions;
pub mod batch;
#[cfg_attr(not(feature = "consumer"), path = "no_consumer.rs")]
pub mod consumer;
mod decoder;
mod encoding;
pub mod find_coordinator;
pub mod init_producer_id;
pub mod metadata;
pub mod produce;
pub mod record;
mod reply_stream;
pub mod sasl_authenticate;
pub mod sasl_handshake;
#[cfg(all(test, heap, feature = "admin", feature = "sasl"))]
mod tests;
mod topic_uuid;
#[cfg_attr(not(feature = "transactions"), path = "no_transaction.rs")]
pub mod transaction;
mod version_range;

pub use decoder::Decoder;
use decoder::{START, Step};
pub use encoding::{Encoding, MAX_PADDED_LEN, OpenArray};
pub use reply_stream::ReplyStream;
pub use topic_uuid::TopicUuid;
pub use version_range::ApiVersionRange;

use crate::common::codec::Writer;

/// A request's kind and version.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Api {
    pub key: u8,
    pub version: u8,
    pub encoding: Encoding,
}

impl Api {
    /// No request. Key 0 is Produce, whose version 0 is never used.
    pub const NONE: Self = Self::classic(0, 0);

    /// A version that has the classic encoding.
    pub const fn classic(key: u8, version: u8) -> Self {
        Self { key, version, encoding: Encoding::Classic }
    }
}

/// The correlation id of requests that expect no reply. Event Hubs answers them all the same.
pub const UNANSWERED: i32 = i32::MAX;

/// The leader epoch that stands for none.
pub const NO_EPOCH: i32 = -1;

/// The bytes of a classic request's length and header, without the client id.
pub const REQUEST_HEADER_LEN: usize = 14;

/// Writes a request's header, and gives the place of its length for [`end_request`].
pub fn begin_request(out: &mut Writer<'_>, api: Api, correlation: i32, client_id: &str) -> usize {
    let start = out.later_i32();
    out.i16(api.key.into());
    out.i16(api.version.into());
    out.i32(correlation);
    // The client id is a classic string in every version.
    out.string(client_id);
    api.encoding.end_struct(out);
    start
}

/// Fills in a request's length. `lent` bytes of the request are sent from elsewhere than `out`.
pub fn end_request(out: &mut Writer<'_>, start: usize, lent: usize) {
    out.patch_i32(start, (out.len() - start - 4 + lent) as i32);
}
