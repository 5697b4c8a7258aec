//! The methods of a subscription that need a heap.

use core::time::Duration;

use super::heap::{Decompress, HeapSettings};
use super::{Given, Subscription};
use crate::Text;
use crate::common::time::Span;

impl Subscription {
    /// `group.id`: shares the partitions with the group's other members, and keeps offsets under its name.
    pub fn group(self, id: impl Into<Text>) -> Self {
        Self { group: Some(id.into()), joins: true, ..self }
    }

    /// `session.timeout.ms`: how long the group waits for a member that has gone silent. The default is 30 s.
    pub fn session_timeout(self, limit: Duration) -> Self {
        let heap = HeapSettings { session_timeout: Span::of(limit), ..self.heap };
        Self { heap, given: Given { session_timeout: true, ..self.given }, ..self }
    }

    /// The cap on a batch once it is decompressed and, on the heap, on each fetch buffer. The default is 64 MiB.
    pub fn max_batch_size(self, bytes: usize) -> Self {
        Self { heap: HeapSettings { max_batch_size: bytes, ..self.heap }, ..self }
    }

    /// Reads compressed batches with this function. `batchling-std` sets one for all four codecs.
    pub fn decompress_with(self, decompress: Decompress) -> Self {
        Self { heap: HeapSettings { decompress: Some(decompress), ..self.heap }, ..self }
    }

    /// Takes from `defaults` each of these that has not been set here: `start_at`, `read_committed`, `commit_interval`,
    /// `fetch_wait` and `session_timeout`. `batchling-std` applies a producer's properties in this way.
    pub fn with_defaults(self, defaults: &Self) -> Self {
        let given = self.given;
        let source = |is_given| if is_given { &self } else { defaults };
        Self {
            start: source(given.start).start,
            read_committed: source(given.read_committed).read_committed,
            commit_interval: source(given.commit_interval).commit_interval,
            fetch_wait: source(given.fetch_wait).fetch_wait,
            heap: HeapSettings { session_timeout: source(given.session_timeout).heap.session_timeout, ..self.heap },
            ..self
        }
    }
}
