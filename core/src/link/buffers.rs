//! One socket's memory.

use core::iter;

use crate::pool::Chain;
use crate::storage::{Buffer, Table};
use crate::wire::Writer;

pub(crate) struct Buffers {
    pub incoming: Buffer,
    pub outgoing: Outgoing,
}

/// Pages that a write has borrowed. It holds them by value, so nothing can free or reuse them under it.
pub(crate) struct Loan {
    /// How many of the write's own bytes go before these pages.
    at: u32,
    /// Tells the protocol whose pages these are.
    pub owner: u32,
    pub pages: Chain,
    /// The write has its own, compressed copy of the pages.
    #[cfg(feature = "compression")]
    replaced: bool,
}

impl Loan {
    fn pages_to_write(&self) -> Option<&Chain> {
        #[cfg(feature = "compression")]
        if self.replaced {
            return None;
        }
        Some(&self.pages)
    }
}

/// One write: a few bytes of framing, with records' pages in between.
pub(crate) struct Outgoing {
    buffer: Buffer,
    len: usize,
    loans: Table<Loan>,
}

impl Outgoing {
    pub fn new(buffer: Buffer, loans: Table<Loan>) -> Self {
        Self { buffer, len: 0, loans }
    }

    pub fn writer(&mut self) -> Writer<'_> {
        Writer::new(&mut self.buffer, &mut self.len)
    }

    /// The size that the buffer would need, if it was too small.
    pub fn overflow(&self) -> Option<usize> {
        Some(self.len).filter(|&len| len > self.buffer.len())
    }

    pub fn can_borrow(&self) -> bool {
        !self.loans.is_full()
    }

    /// Adds `pages` to the write, after the bytes so far. Check [`Self::can_borrow`] first.
    pub fn borrow(&mut self, owner: u32, pages: Chain) {
        self.loans.push(Loan {
            at: self.len as u32,
            owner,
            pages,
            #[cfg(feature = "compression")]
            replaced: false,
        });
    }

    /// Leaves the last loan's pages out of the write, though they stay borrowed until it ends.
    #[cfg(feature = "compression")]
    pub fn omit_last_loan(&mut self) {
        if let Some(loan) = self.loans.last_mut() {
            loan.replaced = true;
        }
    }

    /// Gives back one loan, and empties the write.
    pub fn give_back(&mut self) -> Option<Loan> {
        self.len = 0;
        self.loans.pop()
    }

    pub fn chunks(&self) -> impl Iterator<Item = &[u8]> {
        let (mut loans, mut sent) = (self.loans.iter(), 0);
        let mut pages = None;
        iter::from_fn(move || {
            if let Some(chunk) = pages.as_mut().and_then(Iterator::next) {
                return Some(chunk);
            }
            let loan = loans.next();
            pages = loan.and_then(Loan::pages_to_write).map(Chain::chunks);
            let end = loan.map_or(self.len, |loan| loan.at as usize);
            let framing = self.buffer.get(sent..end)?;
            sent = end;
            (loan.is_some() || !framing.is_empty()).then_some(framing)
        })
    }
}
