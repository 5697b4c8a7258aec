//! Request and reply, with the headers that Spring Kafka uses.

mod dispatcher;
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
