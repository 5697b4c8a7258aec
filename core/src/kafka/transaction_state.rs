//! What callers and the runner tell each other of the transaction. All of it lives under the lock.

use crate::kafka::transaction_offsets::TransactionOffsets;
use crate::{Cause, Error};

/// ```text
/// Unready --> Ready --> Open --> CommitWanted --> Committing --> Ready or Unready
///                        `------------`--> Aborting -----------> Ready or Unready
/// ```
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Phase {
    /// The producer needs an epoch from the coordinator.
    #[default]
    Unready,
    Ready,
    Open,
    /// The runner is delivering the last records. The transaction can still be aborted.
    CommitWanted,
    /// The commit may have been sent, so only the coordinator can decide.
    Committing,
    Aborting,
    /// No transaction can begin until the application reclaims the id. Any phase can lead here.
    Failed(Cause),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Ending {
    Committed,
    Aborted(Cause),
    Unknown(Cause),
}

impl Ending {
    pub fn into_result(self) -> Result<(), Error> {
        match self {
            Self::Committed => Ok(()),
            Self::Aborted(cause) => Err(Error::Aborted(cause)),
            Self::Unknown(cause) => Err(Error::CommitUnknown(cause)),
        }
    }
}

#[derive(Default)]
pub(crate) struct TransactionState {
    pub phase: Phase,
    /// A `Transaction` exists. No other begins until it is dropped, so it can always read its ending.
    pub has_handle: bool,
    /// A record has been offered since a listener last cleared this.
    pub has_new_records: bool,
    /// Calls of `begin` that are waiting.
    pub waiting: u16,
    /// How the latest transaction has ended, once that is decided.
    pub ending: Option<Ending>,
    /// Why the coordinator gives no epoch. The runner asks again once a new `begin` has cleared this.
    pub refusal: Option<Cause>,
    pub offsets: TransactionOffsets,
}

impl TransactionState {
    #[inline(always)]
    pub fn is_open(&self) -> bool {
        matches!(self.phase, Phase::Open)
    }

    /// Gives whether a record may be sent now.
    #[inline(always)]
    pub fn admit_record(&mut self) -> bool {
        self.has_new_records = true;
        self.is_open()
    }

    /// The part that consumers use. They are compiled without transactions too, and then get none.
    pub fn offsets(&mut self) -> Option<&mut TransactionOffsets> {
        Some(&mut self.offsets)
    }

    /// The error for a record that is sent while no transaction is open.
    #[cold]
    pub fn refuse_record(&self) -> Error {
        match self.ending {
            Some(Ending::Aborted(cause)) if self.has_handle => Error::Aborted(cause),
            _ => Error::NoTransaction,
        }
    }

    /// Whether a flush or a close is to report records that fail now. After its end, a transaction answers for them.
    pub fn reports_failures(&self) -> bool {
        self.has_handle
    }

    /// Aborts the transaction, unless it is over or its commit may have been sent. No commit can follow, so the ending
    /// is certain before the coordinator has heard of it.
    pub fn abort(&mut self, cause: Cause) {
        if matches!(self.phase, Phase::Open | Phase::CommitWanted) {
            self.phase = Phase::Aborting;
            self.ending = Some(Ending::Aborted(cause));
        }
    }

    /// Whether a transaction has begun, and its ending is not decided.
    pub fn is_undecided(&self) -> bool {
        self.ending.is_none() && matches!(self.phase, Phase::Open | Phase::CommitWanted | Phase::Committing)
    }
}
