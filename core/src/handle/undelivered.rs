//! What a close hands back.

use core::fmt;

use crate::accumulator::Batch;
use crate::storage::{Names, Stack};
use crate::trouble::LastTrouble;
use crate::{Error, Failures, Settled, Trouble};

/// The failures that a close reports, and the records that it cut short.
pub struct Undelivered {
    pub(super) failures: Failures,
    pub(super) trouble: Option<Trouble>,
    pub(super) batches: Stack<Batch>,
    pub(super) names: Option<Names>,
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
        self.batches.iter().map(move |batch| Settled { topic: name(batch.lane.topic()), batch })
    }
}

impl fmt::Display for Undelivered {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.failures, LastTrouble(&self.trouble))
    }
}

impl fmt::Debug for Undelivered {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Undelivered").field("failures", &self.failures).field("trouble", &self.trouble).finish()
    }
}

#[cfg(feature = "defmt")]
impl defmt::Format for Undelivered {
    fn format(&self, f: defmt::Formatter<'_>) {
        defmt::write!(f, "{}, {}", self.failures, self.trouble);
    }
}

impl core::error::Error for Undelivered {}

impl From<Undelivered> for Error {
    fn from(undelivered: Undelivered) -> Self {
        Self::Undelivered(undelivered.failures)
    }
}
