//! What a transactional consumer and the producer's transaction tell each other. It lives under the producer's lock.
//!
//! The sender decides when the offsets may go. The consumer's manager sends them, because it knows the group's
//! coordinator and the member's generation.

use crate::kafka::wire::batch::ProducerIdAndEpoch;
use crate::{Cause, Text};

/// Whether the producer has fenced the earlier holders of its transactional id.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum IdStatus {
    #[default]
    Unclaimed,
    Held,
    Refused(Cause),
}

/// What the offsets are to be sent under.
#[derive(Clone, Copy)]
pub(crate) struct Permit {
    pub producer: ProducerIdAndEpoch,
    /// The request adds the group to the transaction, as in the second dialect.
    pub adds_group: bool,
}

/// How far the open transaction's offsets have got.
#[derive(Clone, Copy, Default)]
pub(crate) enum OffsetsStage {
    #[default]
    None,
    /// The application has added them. They go once it commits.
    Added,
    Sendable(Permit),
    /// The group's coordinator has them all.
    Accepted,
    Refused(Cause),
}

#[derive(Default)]
pub(crate) struct TransactionOffsets {
    /// Counts the transactions that the application has left without knowing them to be committed. Each one moves a
    /// transactional consumer back.
    pub setbacks: u32,
    pub id: IdStatus,
    /// A consumer waits for the id to be held. An earlier holder could otherwise move the offsets that it has read.
    pub is_id_wanted: bool,
    pub stage: OffsetsStage,
    /// The consumer that has added the offsets, by the address of its state, and its group.
    pub consumer: usize,
    pub group_id: Option<Text>,
    pub is_in_flight: bool,
    /// A TxnOffsetCommit of this transaction was left unanswered.
    pub was_lost: bool,
}

impl TransactionOffsets {
    pub fn note_setback(&mut self) {
        self.setbacks = self.setbacks.wrapping_add(1);
    }

    /// What the offsets of `consumer` are to be sent under, if they are to be sent now.
    pub fn permit_for(&self, consumer: usize) -> Option<Permit> {
        let OffsetsStage::Sendable(permit) = self.stage else { return None };
        (self.consumer == consumer).then_some(permit)
    }

    pub fn end_transaction(&mut self) {
        self.stage = OffsetsStage::None;
        self.was_lost = false;
    }
}
