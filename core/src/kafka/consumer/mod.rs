//! Reading records, and the two patterns that stand on it.
//!
//! - A [`Consumer`] hands out the records of a [`Subscription`], alone or in a group.
//! - A [`Requester`] sends a record and gives its reply, and a [`Responder`] answers.
//! - A [`Listener`] calls a handler for each record, retries it, and sends what keeps failing to a dead-letter topic.
//!
//! Each is attached to a [`Producer`](crate::Producer), whose runner, sockets, settings and security it shares. On a
//! device each takes one more static:
//!
//! ```no_run
//! use batchling::consumer::{Consumer, ConsumerMemory, Subscription};
//! use batchling::{Error, Producer};
//! use static_cell::ConstStaticCell;
//!
//! // Room for 2 KiB of fetched records.
//! static MEMORY: ConstStaticCell<ConsumerMemory!(bytes: 2048)> = ConstStaticCell::new(ConsumerMemory::new());
//!
//! async fn obey(producer: &Producer) -> Result<(), Error> {
//!     let mut commands = Consumer::new(producer, Subscription::new("commands").partition(0), MEMORY.take())?;
//!     while let Some(command) = commands.next().await? {
//!         let _order = command.value();
//!     }
//!     Ok(())
//! }
//! ```

#[cfg(feature = "transactions")]
mod add_offsets;
mod availability;
mod batch_buffer;
mod batch_filter;
mod completed_fetch;
mod counters;
mod cursor;
#[cfg_attr(not(heap), path = "no_decompressor.rs")]
mod decompressor;
mod fetch_buffer;
mod handle;
mod header_list;
#[cfg(heap)]
mod heap;
mod linked;
mod listener;
mod manager;
mod memory;
mod offset_store;
mod parked;
mod partition_state;
mod position_epoch;
mod progress;
mod rebalance_state;
mod received;
mod request;
mod stopper;
mod subscription;
mod subscription_state;
mod topic_names;
mod transactional;

#[cfg(heap)]
pub use self::{
    counters::ConsumerMetrics,
    heap::{AssignedPartition, Batch, Event, Monitor, OwnedRecord},
    listener::heap::Workers,
    subscription::heap::{Assignor, Decompress, GroupProtocol},
};
pub use crate::common::errors::{CodecId, Flaw, TopicLabel, Unreadable};
pub use handle::Consumer;
pub use listener::{HandlerError, Listener, ListenerMemory, Retries};
pub use memory::ConsumerMemory;
pub use offset_store::OffsetStore;
pub use received::Received;
pub use request::{PendingReply, Replies, Reply, ReplyHeaders, Requester, RequesterMemory, Responder};
pub use stopper::Stopper;
pub use subscription::{Position, Subscription};

/// Why the cluster last refused to take records for `topic`, unless that is known to be over.
fn refusal_of(topic: &crate::Topic) -> Option<crate::Cause> {
    topic.producer().shared.lock(|state| state.accumulator.topics.row(topic.id).0.refusal)
}
