//! How many bytes it takes to keep a far link busy.

use super::throughput::{GROWTH, QUEUE_MILLIS, scale};
use crate::common::time::Span;

/// The bytes that one connection should have in flight: a few times what it carries in its shortest round trip.
///
/// That is next to nothing on a link that is near or slow. A new connection starts from nothing.
#[derive(Clone, Copy, Default)]
pub(crate) struct Window {
    bytes: u32,
    shortest_round_trip: Option<Span>,
}

impl Window {
    pub fn bytes(&self) -> u32 {
        self.bytes
    }

    pub fn shortest_round_trip(&self) -> Span {
        self.shortest_round_trip.unwrap_or(Span(0))
    }

    /// A request was answered `elapsed` after it was sent, when it brought the unanswered bytes to `in_flight`.
    pub fn answered(&mut self, in_flight: u32, elapsed: Span) {
        let shortest = self.shortest_round_trip.map_or(elapsed, |shortest| shortest.min(elapsed));
        self.shortest_round_trip = Some(shortest);
        // Even the shortest round trip is long if other connections fill the link.
        let millis = shortest.0.saturating_mul(GROWTH).min(QUEUE_MILLIS);
        let bytes = scale(in_flight, millis, elapsed.0.max(1));
        // An answer that hardly waited says only that the link can carry at least this much.
        self.bytes = if bytes >= in_flight { bytes.max(self.bytes) } else { bytes };
    }
}
