//! How a message ends.

use core::fmt;

use super::entry::Entry;
use super::{Reason, wire};
use crate::{Bytes, Cause, Delivery, Error};

/// How an accepted message ended. Each gets exactly one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub enum Outcome {
    /// Every queue that it was routed to has it: on disk, if it is persistent.
    Confirmed {
        /// It went more than once, so the queues may have an earlier copy too.
        may_repeat: bool,
    },
    /// No queue took it, and the broker sent it back.
    Returned(Reason),
    /// No queue has it: the broker refused its content, or it was given up.
    Refused(Cause),
    /// The broker may have it. Publishing it again may make a repeat.
    Unknown(Cause),
}

impl Outcome {
    /// `Ok` if it was confirmed, and otherwise [`Error::NotWritten`] or [`Error::Unknown`].
    pub fn into_result(self) -> Result<(), Error> {
        self.for_ledger().into_result().map(drop)
    }

    pub(super) fn failed(cause: Cause, maybe_written: bool) -> Self {
        if maybe_written { Self::Unknown(cause) } else { Self::Refused(cause) }
    }

    /// The same outcome, in the form that the ledger shares with Kafka.
    pub(super) fn for_ledger(self) -> crate::Outcome {
        match self {
            Self::Confirmed { may_repeat } => {
                crate::Outcome::Delivered(Delivery { partition: 0, offset: None, may_repeat })
            }
            Self::Returned(reason) => crate::Outcome::NotWritten(reason.into()),
            Self::Refused(cause) => crate::Outcome::NotWritten(cause),
            Self::Unknown(cause) => crate::Outcome::Unknown(cause),
        }
    }
}

/// One message that has got its outcome. Its bytes are still in the pool.
#[derive(Clone, Copy)]
pub struct Settled<'a> {
    pub(super) outcome: Outcome,
    pub(super) entry: Entry<'a>,
}

impl<'a> Settled<'a> {
    /// How the message ended.
    pub fn outcome(&self) -> Outcome {
        self.outcome
    }

    /// The number that [`Message::tag`](super::Message::tag) set, or zero.
    pub fn tag(&self) -> u64 {
        self.entry.prefix.tag
    }

    /// The exchange that it was published to.
    pub fn exchange(&self) -> Bytes<'a> {
        wire::read_address(self.entry.parts()[0])[0]
    }

    /// Its routing key.
    pub fn routing_key(&self) -> Bytes<'a> {
        wire::read_address(self.entry.parts()[0])[1]
    }

    /// Its body.
    pub fn body(&self) -> Bytes<'a> {
        self.entry.parts()[2].split_to(self.entry.prefix.body_len as usize)
    }
}

impl fmt::Debug for Settled<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Settled")
            .field("tag", &self.tag())
            .field("exchange", &self.exchange())
            .field("routing_key", &self.routing_key())
            .field("outcome", &self.outcome)
            .finish()
    }
}

#[cfg(feature = "defmt")]
impl defmt::Format for Settled<'_> {
    fn format(&self, f: defmt::Formatter<'_>) {
        defmt::write!(f, "message {=u64} to {}: {}", self.tag(), self.routing_key(), self.outcome);
    }
}
