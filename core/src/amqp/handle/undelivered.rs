//! What a close hands back.

use core::{fmt, iter};

use crate::amqp::entry::Entry;
use crate::amqp::{Outcome, Settled};
use crate::pool::Chain;
use crate::trouble::LastTrouble;
use crate::{Cause, Error, Failures, Trouble};

/// The failures that a close reports, and the messages that it cut short.
pub struct Undelivered {
    pub(super) failures: Failures,
    pub(super) trouble: Option<Trouble>,
    pub(super) messages: Chain,
    pub(super) len: u32,
}

impl Undelivered {
    /// How many messages failed since the last flush, those in [`messages`](Self::messages) included.
    pub fn failures(&self) -> Failures {
        self.failures
    }

    /// What last kept messages from being delivered.
    pub fn trouble(&self) -> Option<Trouble> {
        self.trouble
    }

    /// The messages that were still waiting, in the order in which they were published.
    pub fn messages(&self) -> impl Iterator<Item = Settled<'_>> {
        iter::successors(Entry::first(self.messages.view(self.len)), |entry| Entry::first(entry.rest()))
            .map(|entry| Settled { outcome: Outcome::failed(Cause::Closed, entry.prefix.maybe_written), entry })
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
