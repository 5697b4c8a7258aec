//! Stand-ins for `heap/copies.rs`. Without a heap a listener copies no record, and a partition has one dead letter.

use crate::common::heap::Arc;
use crate::kafka::consumer::Received;

pub(crate) type Fifo<T> = heapless::Deque<T, 1>;

/// There is room, because a partition waits for its dead letter.
pub(crate) fn push<T>(fifo: &mut Fifo<T>, item: T) {
    _ = fifo.push_back(item);
}

pub(crate) type RecordCopy = Arc<NoRecord>;

pub(crate) fn copy(_: Received<'_>) -> Option<RecordCopy> {
    None
}

pub(crate) enum NoRecord {}

impl NoRecord {
    pub fn as_received(&self) -> Received<'_> {
        match *self {}
    }
}
