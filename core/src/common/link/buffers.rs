//! One socket's memory.

use core::{mem, slice};

use crate::common::codec::Writer;
use crate::common::pool::{Bytes, Chain};
use crate::common::storage::{Buffer, Name, Owned, Table};
use crate::{Cause, Size};

/// A receive buffer of this size holds the longest run of fields that any parser needs at once.
const AMPLE_BUFFER: usize = 288;

pub(crate) struct Buffers {
    /// The stream may borrow the name of its host.
    pub host: Owned<Name>,
    pub incoming: Incoming,
    pub outgoing: Outgoing,
}

/// Bytes that have been read, and not yet parsed.
pub(crate) struct Incoming {
    buffer: Buffer,
    len: usize,
}

impl Incoming {
    pub fn new(buffer: Buffer) -> Self {
        Self { buffer, len: 0 }
    }

    pub(super) fn clear(&mut self) {
        self.len = 0;
    }

    pub(super) fn room(&mut self) -> &mut [u8] {
        self.buffer.get_mut(self.len..).unwrap_or_default()
    }

    /// Takes in `added` bytes of the room, has `parse` take what it can off the front, and keeps the rest.
    #[inline(never)]
    pub(super) fn offer(
        &mut self,
        added: usize,
        parse: impl FnOnce(&mut &[u8]) -> Result<(), Cause>,
    ) -> Result<(), Cause> {
        let size = self.buffer.len();
        let filled = self.buffer.get_mut(..self.len + added).ok_or(Cause::Disconnected)?;
        let mut input = &*filled;
        parse(&mut input)?;
        self.len = input.len().min(filled.len());
        filled.copy_within(filled.len() - self.len.., 0);
        match self.len {
            left if left < size => Ok(()),
            ..AMPLE_BUFFER => Err(Cause::too_small(Size::Buffer, AMPLE_BUFFER)),
            _ => Err(Cause::Malformed),
        }
    }
}

/// Pages that a write has borrowed. It holds them by value, so nothing can free or reuse them under it.
pub(crate) struct Loan {
    /// How many of the write's own bytes go before these pages.
    at: u32,
    /// Tells the protocol whose pages these are.
    pub owner: u32,
    pub pages: Chain,
    /// How many of their bytes are written: none if the write has its own, compressed copy.
    len: u32,
}

/// The pages of one write.
pub(crate) struct Loans(Table<Loan>);

impl Loans {
    pub fn is_full(&self) -> bool {
        self.0.is_full()
    }

    /// Adds the first `len` bytes of `pages` to the write, after `at` bytes of its own. Check [`Self::is_full`] first.
    pub fn borrow(&mut self, at: usize, owner: u32, pages: Chain, len: u32) {
        self.0.push(Loan { at: at as u32, owner, pages, len });
    }
}

/// One write: a few bytes of framing, with records' pages in between.
pub(crate) struct Outgoing {
    pub(super) buffer: Buffer,
    len: usize,
    loans: Loans,
    /// The bytes that the stream has been given so far.
    given: usize,
}

impl Outgoing {
    pub fn new(buffer: Buffer, loans: Table<Loan>) -> Self {
        Self { buffer, len: 0, loans: Loans(loans), given: 0 }
    }

    pub fn split(&mut self) -> (Writer<'_>, &mut Loans) {
        (Writer::new(&mut self.buffer, &mut self.len), &mut self.loans)
    }

    /// Has a buffer on the heap grow to hold at least `len` bytes.
    pub fn reserve(&mut self, len: usize) {
        if let Buffer::Heap(bytes) = &mut self.buffer
            && bytes.len() < len
        {
            bytes.resize(len, 0);
        }
    }

    /// The size that the buffer would need, if it was too small.
    pub fn overflow(&self) -> Option<usize> {
        Some(self.len).filter(|&len| len > self.buffer.len())
    }

    /// Gives back one loan, and empties the write.
    pub fn give_back(&mut self) -> Option<Loan> {
        self.len = 0;
        self.given = 0;
        self.loans.0.pop()
    }

    /// The bytes for the stream to write.
    pub fn chunks(&mut self) -> Chunks<'_> {
        let framing = self.buffer.get(..self.len).unwrap_or_default();
        Chunks { framing, framed: 0, loans: self.loans.0.iter(), pages: Bytes::EMPTY, given: &mut self.given }
    }

    /// How many bytes at the end the stream was never given. The peer cannot have those.
    pub fn withheld(&self) -> usize {
        let lent: usize = self.loans.0.iter().map(|loan| loan.len as usize).sum();
        self.len + lent - self.given
    }
}

/// The pieces of a write, in order. It counts them as given to the stream.
pub(crate) struct Chunks<'a> {
    framing: &'a [u8],
    /// How much of the framing has been given.
    framed: usize,
    loans: slice::Iter<'a, Loan>,
    /// What is left of the current loan.
    pages: Bytes<'a>,
    given: &'a mut usize,
}

impl<'a> Chunks<'a> {
    /// The framing that goes before the next loan, or after the last.
    fn next_framing(&mut self) -> Option<&'a [u8]> {
        let end = match self.loans.next() {
            Some(loan) => {
                self.pages = loan.pages.view(loan.len);
                loan.at as usize
            }
            None if self.framed == self.framing.len() => return None,
            None => self.framing.len(),
        };
        self.framing.get(mem::replace(&mut self.framed, end)..end)
    }
}

impl<'a> Iterator for Chunks<'a> {
    type Item = &'a [u8];

    fn next(&mut self) -> Option<&'a [u8]> {
        let chunk = self.pages.next_chunk(usize::MAX).or_else(|| self.next_framing())?;
        *self.given += chunk.len();
        Some(chunk)
    }
}
