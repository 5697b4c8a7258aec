//! What a close hands back.

use crate::common::errors::close_report;
use crate::common::storage::{Names, Ref, Stack};
use crate::kafka::accumulator::Batch;
use crate::kafka::shared::Shared;
use crate::{Failures, Settled, Trouble};

/// The failures that a close reports, and the records that it cut short.
pub struct Undelivered {
    pub(super) failures: Failures,
    pub(super) trouble: Option<Trouble>,
    pub(super) batches: Stack<Batch>,
    pub(super) names: Option<Names>,
    pub(super) shared: Ref<Shared>,
}

impl Undelivered {
    /// How many records failed since the last flush, those in [`batches`](Self::batches) included.
    pub fn failures(&self) -> Failures {
        self.failures
    }

    /// What last kept records from being delivered.
    pub fn trouble(&self) -> Option<Trouble> {
        self.trouble
    }

    /// The records that were still waiting. Those of each partition come in the order in which they were sent.
    pub fn batches(&self) -> impl Iterator<Item = Settled<'_>> {
        let name = |topic| self.names.as_ref().map_or("", |names| names.get(topic));
        self.batches.iter().map(move |batch| Settled { topic: name(batch.tp.topic()), batch })
    }
}

/// The records' memory goes back to the producer, which may be [opened again](crate::Runner::reopen).
impl Drop for Undelivered {
    fn drop(&mut self) {
        // Of several calls of `close`, only the first gets the names and the records.
        if self.names.is_some() {
            self.shared.lock(|state| (state.names, state.leftovers) = (self.names.take(), self.batches.take()));
        }
    }
}

close_report!(Undelivered);
