//! The runner's tables, whose sizes come from the memory that the publisher is given.

use super::confirms::Slot;
use super::entry_queue::SealedBatch;
use super::refused::RefusedDestination;
use crate::common::storage::Table;

/// Each table starts out empty.
pub(in crate::amqp) struct Tables {
    /// One for each entry that can be in flight.
    pub slots: Table<Slot>,
    pub batches: Table<SealedBatch>,
    /// Its limit must be a power of two.
    pub routes: Table<u8>,
    pub refused: Table<RefusedDestination>,
}
