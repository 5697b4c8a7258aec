//! Where a listener keeps records and dead letters. Without a heap it copies no record, and a queue holds one item.

use crate::kafka::consumer::Received;

cfg_select! {
    heap => {
        pub(super) type Fifo<T> = alloc::collections::VecDeque<T>;
        /// A worker shares the copy with the queue, so a handler that is cancelled loses no record.
        pub(super) type RecordCopy = alloc::sync::Arc<crate::kafka::consumer::OwnedRecord>;

        pub(super) fn copy(record: Received<'_>) -> Option<RecordCopy> {
            Some(record.detach().into())
        }
    }
    _ => {
        pub(super) type Fifo<T> = heapless::Deque<T, 1>;
        pub(super) type RecordCopy = crate::common::heap::Arc<NoRecord>;

        pub(super) fn copy(_: Received<'_>) -> Option<RecordCopy> {
            None
        }

        pub(super) enum NoRecord {}

        impl NoRecord {
            pub fn as_received(&self) -> Received<'_> {
                match *self {}
            }
        }
    }
}
