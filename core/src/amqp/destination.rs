//! Where a message goes. If the broker refuses one message, later ones for the same destination wait.

use super::entry::Entry;
use super::wire::read_address;
use crate::common::codec::fnv;
use crate::{Bytes, Cause, Trouble};

/// A message's exchange or, for the default exchange, the queue that its routing key names.
pub(super) struct Destination<'a> {
    name: Bytes<'a>,
    is_queue: bool,
}

impl<'a> Destination<'a> {
    pub fn of(message: Entry<'a>) -> Self {
        let [exchange, routing_key] = read_address(message.parts()[0]);
        let is_queue = exchange.is_empty();
        Self { name: if is_queue { routing_key } else { exchange }, is_queue }
    }

    pub fn is_queue(&self) -> bool {
        self.is_queue
    }

    /// The FNV-1a hash. A queue and an exchange of the same name get different ones.
    pub fn hash(&self) -> u32 {
        self.name.chunks().fold(fnv::update(fnv::START, &[self.is_queue.into()]), fnv::update)
    }

    /// A trouble that has this destination as its topic.
    pub fn trouble(&self, cause: Cause) -> Trouble {
        let mut trouble = Trouble::new(cause);
        let mut name = [0; 255];
        trouble.set_topic(str::from_utf8({ self.name }.read(&mut name)).unwrap_or_default());
        trouble
    }
}
