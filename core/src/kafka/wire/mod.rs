//! Kafka's bytes: requests and batches are encoded, and replies parsed as a stream. Nothing here keeps time or state
//! beyond its place in a reply.
//!
//! Only non-flexible versions are used, which Kafka 2.1 to 4.x, Redpanda and Event Hubs all serve.

pub mod api_versions;
pub mod batch;
#[cfg(feature = "consumer")]
pub mod coordinator;
#[cfg(all(feature = "consumer", heap))]
pub mod group;
pub mod metadata;
mod part;
#[cfg(feature = "consumer")]
pub mod partitions;
pub mod produce;
pub mod producer_id;
pub mod record;
mod reply;
#[cfg(feature = "sasl")]
pub mod sasl;
#[cfg(feature = "consumer")]
pub mod stored;

pub use part::{Fields, Part, long};
pub use reply::Replies;

#[cfg(feature = "consumer")]
use crate::common::codec::Reader;
use crate::common::codec::Writer;

/// A request's kind and version.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Api {
    pub key: u8,
    pub version: u8,
}

impl Api {
    /// No request. Produce, whose key this is, is never used at this version.
    pub const NONE: Self = Self { key: 0, version: 0 };

    /// Whether it is one of the requests for fetching, for offsets or for groups.
    #[cfg(feature = "consumer")]
    pub const fn is_for_managers(self) -> bool {
        matches!(self.key, 1 | 2 | 8..=14)
    }
}

/// The correlation id of requests that expect no reply. Event Hubs answers them all the same.
pub const UNANSWERED: i32 = i32::MAX;

/// The bytes of a request's length and header, without the client id.
pub const REQUEST_HEADER_LEN: usize = 14;

/// Starts a request, and gives the place of its length for [`end_request`].
pub fn begin_request(out: &mut Writer<'_>, api: Api, correlation: i32, client_id: &str) -> usize {
    let start = out.later_i32();
    out.i16(api.key.into());
    out.i16(api.version.into());
    out.i32(correlation);
    out.string(client_id);
    start
}

/// Fills in a request's length. `lent` bytes of it are sent from the pool rather than from `out`.
pub fn end_request(out: &mut Writer<'_>, start: usize, lent: usize) {
    out.patch_i32(start, (out.len() - start - 4 + lent) as i32);
}
