//! Where a listener keeps records and dead letters.

use alloc::collections::VecDeque;
use alloc::sync::Arc;

use crate::kafka::consumer::{OwnedRecord, Received};

pub(crate) type Fifo<T> = VecDeque<T>;

pub(crate) fn push<T>(fifo: &mut Fifo<T>, item: T) {
    fifo.push_back(item);
}

/// A worker shares the copy with the queue, so a handler that is cancelled loses no record.
pub(crate) type RecordCopy = Arc<OwnedRecord>;

pub(crate) fn copy(record: Received<'_>) -> Option<RecordCopy> {
    Some(record.detach().into())
}
