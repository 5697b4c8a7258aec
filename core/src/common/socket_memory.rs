//! One socket's part of a static `Memory`.

use heapless::{String, Vec};

use crate::common::link::{Buffers, Incoming, Loan, Outgoing};
use crate::common::storage::{Buffer, Owned, Table};

/// It starts out as zeros, so that it lands in `.bss`. One write can borrow the pages of `LOANS` batches.
pub(crate) struct SocketMemory<const BUFFER: usize, const NAME: usize, const LOANS: usize> {
    host: String<NAME, u8>,
    incoming: [u8; BUFFER],
    outgoing: [u8; BUFFER],
    loans: Vec<Loan, LOANS>,
}

impl<const BUFFER: usize, const NAME: usize, const LOANS: usize> SocketMemory<BUFFER, NAME, LOANS> {
    pub const fn new() -> Self {
        Self { host: String::new(), incoming: [0; _], outgoing: [0; _], loans: Vec::new() }
    }

    pub fn buffers(&'static mut self) -> Buffers {
        Buffers {
            host: Owned::Static(&mut self.host),
            incoming: Incoming::new(Buffer::Static(&mut self.incoming)),
            outgoing: Outgoing::new(Buffer::Static(&mut self.outgoing), Table::Fixed(&mut self.loans)),
        }
    }
}
