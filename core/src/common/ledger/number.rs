//! The index into the ledger's tables.

/// The number of a waiter or a receipt.
pub(crate) type Number = crate::common::heap::SmallIndex;
