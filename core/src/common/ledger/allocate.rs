//! A ledger on the heap.

use super::Ledger;
use crate::Capacity;
use crate::common::storage::Table;
use crate::common::tuning::Tuning;

/// Waiters that there is room for from the start.
const WAITERS_RESERVED: usize = 1024;

/// Receipts have room from the start for a pool full of records of this size, up to a limit.
const SMALL_RECORD: usize = 64;
const MAX_RECEIPTS_RESERVED: usize = 1 << 20;

pub(crate) fn heap_ledger(capacity: &Capacity) -> Ledger {
    let small_records = capacity.pages * capacity.page_size / SMALL_RECORD;
    let receipts = Table::heap(small_records.min(MAX_RECEIPTS_RESERVED), capacity.waits);
    let mut ledger = Ledger::new(Table::heap(WAITERS_RESERVED, capacity.waits), receipts);
    ledger.tuning = Tuning::of_heap(capacity);
    ledger
}
