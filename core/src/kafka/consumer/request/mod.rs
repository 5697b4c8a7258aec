//! Request and reply, with the headers that Spring Kafka uses.
//!
//! In the runner, a `Dispatcher` hands each reply to its request. On the heap, a consumer reads the replies for it. In
//! static memory the smaller `ReplyFetcher` does, so that a firmware which only asks links no consumer.

mod dispatcher;
mod fetcher;
#[cfg(heap)]
mod heap;
mod memory;
mod pending;
mod requester;
mod responder;
mod settings;

pub use memory::RequesterMemory;
pub use requester::{PendingReply, Reply, Requester};
pub use responder::Responder;
pub use settings::{Replies, ReplyHeaders};

use super::header_list::HeaderList;
use crate::Producer;
use crate::common::ledger::Access;

type Headers<'a> = HeaderList<'a, 12>;

/// Has the accepted records sent without lingering, since a requester is waiting for them.
fn flush_in_background(producer: &Producer) {
    producer.shared.ledger(|ledger| ledger.begin_flush());
    producer.shared.wake_runner();
}
