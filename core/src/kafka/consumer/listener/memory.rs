//! Where a listener's memory comes from.

use heapless::Vec;

use super::{FailedRecord, Listener, Retries};
use crate::common::storage::Table;
use crate::kafka::consumer::{Consumer, ConsumerMemory, Subscription};
use crate::{Error, Producer, Topic};

/// All the memory of one [`Listener`]. The sizes are those of [`ConsumerMemory`](struct@ConsumerMemory).
///
/// The producer's [`Memory`](struct@crate::Memory) must have room for the dead-letter topics too.
pub struct ListenerMemory<const BYTES: usize, const PARTITIONS: usize = 1, const TOPICS: usize = 1> {
    consumer: ConsumerMemory<BYTES, PARTITIONS, TOPICS>,
    failed_records: Vec<FailedRecord, PARTITIONS>,
    dead_letter_topics: Vec<Topic, TOPICS>,
}

#[doc(hidden)]
#[macro_export]
macro_rules! __listener_memory {
    ($($size:ident: $value:expr),+ $(,)?) => {
        $crate::__sized!(consumer::ListenerMemory, { bytes: 0, partitions: 1, topics: 1 }, { $($size: $value,)+ })
    };
}

/// A [`ListenerMemory`](struct@ListenerMemory) whose sizes are given by name, in any order. `bytes` has no default.
///
/// ```
/// use batchling::consumer::ListenerMemory;
/// use static_cell::ConstStaticCell;
///
/// static MEMORY: ConstStaticCell<ListenerMemory!(bytes: 2048, partitions: 4)> = ConstStaticCell::new(ListenerMemory::new());
/// ```
#[doc(inline)]
pub use __listener_memory as ListenerMemory;

impl<const BYTES: usize, const PARTITIONS: usize, const TOPICS: usize> ListenerMemory<BYTES, PARTITIONS, TOPICS> {
    /// Memory that is not in use. Sizes that can never work fail the build.
    #[expect(clippy::new_without_default, reason = "it belongs in a static, and should never be made on the stack")]
    pub const fn new() -> Self {
        Self { consumer: ConsumerMemory::new(), failed_records: Vec::new(), dead_letter_topics: Vec::new() }
    }
}

impl Listener {
    /// Attaches a listener in static memory to `producer`, which also sends its dead letters.
    pub fn new<const BYTES: usize, const PARTITIONS: usize, const TOPICS: usize>(
        producer: &Producer,
        subscription: Subscription,
        retries: Retries,
        memory: &'static mut ListenerMemory<BYTES, PARTITIONS, TOPICS>,
    ) -> Result<Self, Error> {
        let consumer = Consumer::new(producer, subscription, &mut memory.consumer)?;
        Self::assemble(
            consumer,
            retries,
            Table::Fixed(&mut memory.failed_records),
            Table::Fixed(&mut memory.dead_letter_topics),
        )
    }

    /// Makes a listener of `consumer`, on the heap. The consumer's producer sends the dead letters.
    #[cfg(heap)]
    pub fn with_heap(consumer: Consumer, retries: Retries) -> Result<Self, Error> {
        Self::assemble(consumer, retries, Table::heap(0, usize::MAX), Table::heap(0, usize::MAX))
    }
}
