//! Where a listener's memory comes from.

use heapless::Vec;

use super::destinations::Destination;
use super::dispatcher::Dispatcher;
use super::queue::PartitionQueue;
use super::{Listener, Retries};
use crate::common::storage::Table;
use crate::kafka::consumer::{Consumer, ConsumerMemory, Subscription};
use crate::{Error, Producer};

/// All the memory of one [`Listener`]. The sizes are those of [`ConsumerMemory`](struct@ConsumerMemory).
///
/// The producer's [`Memory`](struct@crate::Memory) must have room for the dead-letter topics too.
pub struct ListenerMemory<const BYTES: usize, const PARTITIONS: usize = 1, const TOPICS: usize = 1> {
    consumer: ConsumerMemory<BYTES, PARTITIONS, TOPICS>,
    queues: Vec<PartitionQueue, PARTITIONS>,
    destinations: Vec<Destination, TOPICS>,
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
        Self { consumer: ConsumerMemory::new(), queues: Vec::new(), destinations: Vec::new() }
    }

    /// As [`ConsumerMemory::with_lz4`].
    #[must_use]
    pub fn with_lz4(&'static mut self, buffer: &'static mut [u8]) -> &'static mut Self {
        self.consumer.fetch.set_lz4_buffer(buffer);
        self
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
        let (queues, destinations) = (Table::Fixed(&mut memory.queues), Table::Fixed(&mut memory.destinations));
        Dispatcher::new(consumer, retries, queues, destinations).map(Self)
    }
}
