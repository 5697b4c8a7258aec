//! Bytes held in linked pages: a `Draft` while they are written, a `Chain` once they are read.

use super::{Bytes, Page, PageOffset, Pool};
use crate::common::storage::{Stack, copy};

/// Pages being written, newest first, so that the end is at hand.
#[derive(Default)]
pub(crate) struct Draft(pub(super) Stack<Page>);

impl Draft {
    /// A draft that leaves `headroom` bytes free at its start, for [`Self::begin_splice`].
    pub fn with_headroom(headroom: u32, pool: &mut Pool) -> Self {
        let mut draft = Self::default();
        if let Some(mut page) = pool.take_blank() {
            page.start = headroom as PageOffset;
            page.end = page.start;
            draft.0.push(page);
        }
        draft
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The unused end of the last page. Follow a write to it with [`Self::advance`].
    #[inline(always)]
    pub fn room(&mut self) -> &mut [u8] {
        match self.0.top_mut() {
            Some(page) => page.room(),
            None => &mut [],
        }
    }

    #[inline(always)]
    pub fn advance(&mut self, len: u32) {
        if let Some(page) = self.0.top_mut() {
            page.end += len as PageOffset;
        }
    }

    /// Appends `bytes`. The caller has checked that `pool` has the pages.
    pub fn put(&mut self, mut bytes: &[u8], pool: &mut Pool) {
        loop {
            if let Some(page) = self.0.top_mut() {
                let copied = copy(page.room(), bytes);
                page.end += copied as PageOffset;
                bytes = bytes.split_at_checked(copied).unwrap_or_default().1;
            }
            if bytes.is_empty() || !self.add_page(pool) {
                return;
            }
        }
    }

    /// Adds a page with up to `len` bytes, and gives those to be filled. Gives none if the pool is empty.
    pub fn extend(&mut self, len: u32, pool: &mut Pool) -> &mut [u8] {
        let has_page = self.add_page(pool);
        let Some(page) = self.0.top_mut().filter(|_| has_page) else { return &mut [] };
        page.end = len.min(pool.page_size()) as PageOffset;
        page.buffer.get_mut(..page.end as usize).unwrap_or_default()
    }

    /// As [`Self::put`], for one byte.
    #[inline(always)]
    pub fn put_byte(&mut self, byte: u8, pool: &mut Pool) {
        loop {
            if let Some(page) = self.0.top_mut()
                && let end = page.end
                && let Some(place) = page.buffer.get_mut(end as usize)
            {
                *place = byte;
                page.end = end + 1;
                return;
            }
            if !self.add_page(pool) {
                return;
            }
        }
    }

    /// Adds a page. Gives whether the pool had one.
    #[inline(never)]
    fn add_page(&mut self, pool: &mut Pool) -> bool {
        let page = pool.take_blank();
        debug_assert!(page.is_some(), "pages were not reserved");
        page.map(|page| self.0.push(page)).is_some()
    }

    /// Starts to append `other`, whose headroom takes the next `prefix_len` bytes. Nothing else is copied.
    pub fn begin_splice(&mut self, other: Self, prefix_len: u32) -> Splice {
        let mut splice = Splice { end: 0, rest: other.0.reversed() };
        if let Some(mut first) = splice.rest.pop() {
            first.start -= prefix_len as PageOffset;
            splice.end = first.end;
            first.end = first.start;
            self.0.push(first);
        }
        splice
    }

    pub fn end_splice(&mut self, Splice { end, mut rest }: Splice) {
        if let Some(first) = self.0.top_mut() {
            first.end = end;
        }
        while let Some(page) = rest.pop() {
            self.0.push(page);
        }
    }

    pub fn free(self, pool: &mut Pool) {
        pool.put_all(self.0);
    }

    pub fn finish(self) -> Chain {
        Chain(self.0.reversed())
    }
}

/// What follows the prefix of a draft that is being appended.
#[must_use]
pub(crate) struct Splice {
    end: PageOffset,
    rest: Stack<Page>,
}

/// Pages to be read, oldest first.
#[derive(Default)]
pub(crate) struct Chain(pub(super) Stack<Page>);

impl Chain {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn chunks(&self) -> impl Iterator<Item = &[u8]> + Clone {
        self.0.iter().map(Page::bytes)
    }

    /// A view of the first `len` bytes.
    #[inline(never)]
    pub fn view(&self, len: u32) -> Bytes<'_> {
        Bytes::new(self.0.top(), len as usize)
    }

    /// Puts `rest` after the last page.
    pub fn append(&mut self, rest: Self) {
        self.0.rest_on(rest.0);
    }

    /// Takes the pages that hold the first `len` bytes off the front. Those bytes must end with a page.
    pub fn split_to(&mut self, mut len: u32) -> Self {
        let mut front = Draft::default();
        while len > 0
            && let Some(page) = self.0.pop()
        {
            len = len.saturating_sub(page.bytes().len() as u32);
            front.0.push(page);
        }
        front.finish()
    }

    /// The byte at `offset`.
    pub fn byte_mut(&mut self, mut offset: usize) -> Option<&mut u8> {
        for page in self.0.iter_mut() {
            match offset.checked_sub(page.bytes().len()) {
                Some(rest) => offset = rest,
                None => return page.buffer.get_mut(page.start as usize + offset),
            }
        }
        None
    }

    /// How many pages come free when the first `len` bytes are drained.
    pub fn pages_within(&self, len: u32) -> u32 {
        let mut left = len as usize;
        self.chunks().map_while(|chunk| left.checked_sub(chunk.len()).map(|rest| left = rest)).count() as u32
    }

    /// Removes the first `len` bytes, appending them to `target` if there is one. Each page is freed as soon as it
    /// is empty, so one spare page is enough to move any amount.
    pub fn drain(&mut self, mut len: u32, mut target: Option<&mut Draft>, pool: &mut Pool) {
        while let Some(page) = self.0.top_mut().filter(|_| len > 0) {
            let bytes = page.bytes();
            let taken = bytes.len().min(len as usize);
            if let Some(target) = &mut target {
                target.put(&bytes[..taken], pool);
            }
            page.start += taken as PageOffset;
            len -= taken as u32;
            if page.start == page.end
                && let Some(page) = self.0.pop()
            {
                pool.put(page);
            }
        }
    }

    pub fn free(self, pool: &mut Pool) {
        pool.put_all(self.0);
    }
}
