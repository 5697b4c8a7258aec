//! The aborted transactions that one fetch has listed for one partition.

use crate::common::storage::Table;
use crate::kafka::wire::consumer::stored::Header;

/// An aborted transaction whose marker has not been reached.
#[derive(Clone, Copy)]
pub struct AbortedTransaction {
    producer: i64,
    first_offset: i64,
}

impl AbortedTransaction {
    fn covers(&self, batch: &Header) -> bool {
        self.producer == batch.producer && self.first_offset < batch.end_offset
    }
}

pub(super) struct AbortedTransactions {
    /// If there are too many, the earliest are kept.
    known: Table<AbortedTransaction>,
    /// Records from this offset on may belong to an aborted transaction that there was no room for.
    untracked_from: i64,
}

impl AbortedTransactions {
    pub fn new(known: Table<AbortedTransaction>) -> Self {
        Self { known, untracked_from: i64::MAX }
    }

    pub fn clear(&mut self) {
        self.known.truncate(0);
        self.untracked_from = i64::MAX;
    }

    pub fn add(&mut self, producer: i64, first_offset: i64) {
        let mut aborted = AbortedTransaction { producer, first_offset };
        if first_offset < self.untracked_from && self.known.push(aborted).is_none() {
            // Each exchange leaves the later of the two in hand, so the latest of all is the one that is dropped.
            for known in self.known.iter_mut() {
                if known.first_offset > aborted.first_offset {
                    core::mem::swap(known, &mut aborted);
                }
            }
            self.untracked_from = self.untracked_from.min(aborted.first_offset);
        }
    }

    /// Whether `batch` belongs to one of them. Gives `None` if that cannot be told.
    pub fn cover(&self, batch: &Header) -> Option<bool> {
        if !batch.is_transactional() {
            return Some(false);
        }
        (batch.end_offset <= self.untracked_from).then(|| self.known.iter().any(|aborted| aborted.covers(batch)))
    }

    /// A producer has one transaction open at a time, so any `marker` of its own ends the one that has begun.
    pub fn end(&mut self, marker: &Header) {
        self.known.retain(|aborted| !aborted.covers(marker));
    }
}
