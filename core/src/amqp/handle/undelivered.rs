//! What a close hands back.

use core::iter;

use crate::amqp::entry::Entry;
use crate::amqp::{Outcome, Settled};
use crate::common::errors::close_report;
use crate::common::pool::Chain;
use crate::{Cause, Failures, Trouble};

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

close_report!(Undelivered);
