//! Stand-ins for `heap/copies.rs`. Without a heap a listener copies no record, and a partition has one dead letter.

use crate::common::heap::Arc;
use crate::kafka::consumer::Received;

pub(crate) type Fifo<T> = heapless::Deque<T, 1>;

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
