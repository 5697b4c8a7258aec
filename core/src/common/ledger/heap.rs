//! A ledger on the heap.

use super::Ledger;
use crate::common::storage::Table;

/// Waiters that there is room for from the start.
const WAITERS_RESERVED: usize = 1024;

/// Receipts have room from the start for a pool full of records of this size, up to a limit.
const SMALL_RECORD: usize = 64;
const MAX_RECEIPTS_RESERVED: usize = 1 << 20;

pub(crate) fn heap_ledger(pool_len: usize, waits: usize) -> Ledger {
    let receipts = Table::heap((pool_len / SMALL_RECORD).min(MAX_RECEIPTS_RESERVED), waits);
    Ledger::new(Table::heap(WAITERS_RESERVED, waits), receipts)
}
