//! A borrowed run of bytes that may span pages.

use core::{fmt, iter};

use super::Page;
use crate::common::storage::Item;

/// A build that is optimised for size has no fast paths.
pub(crate) const FOR_SPEED: bool = cfg!(for_speed);

/// Bytes in the pool. They may span pages, so they come as chunks rather than as one slice.
#[derive(Clone, Copy)]
pub struct Bytes<'a> {
    chunk: &'a [u8],
    next: Option<&'a Item<Page>>,
    len: usize,
}

impl<'a> Bytes<'a> {
    pub(crate) const EMPTY: Self = Self { chunk: &[], next: None, len: 0 };

    pub(super) fn new(first: Option<&'a Item<Page>>, len: usize) -> Self {
        Self { chunk: &[], next: first, len }
    }

    /// How many bytes there are.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The bytes, in order, a slice at a time.
    pub fn chunks(&self) -> impl Iterator<Item = &'a [u8]> + use<'a> {
        let mut rest = *self;
        iter::from_fn(move || rest.next_chunk(usize::MAX))
    }

    /// Copies the bytes to the start of `buffer` and gives that part of it, or `None` if they do not fit.
    pub fn copy_to<'b>(&self, buffer: &'b mut [u8]) -> Option<&'b [u8]> {
        Some({ *self }.read(buffer.get_mut(..self.len)?))
    }

    /// Moves as many bytes as fit from the front to the start of `buffer`, and gives that part of it.
    pub fn read<'b>(&mut self, buffer: &'b mut [u8]) -> &'b [u8] {
        let mut filled = 0;
        while let Some(chunk) = self.next_chunk(buffer.len() - filled) {
            buffer[filled..][..chunk.len()].copy_from_slice(chunk);
            filled += chunk.len();
        }
        &buffer[..filled]
    }

    /// Takes between one and `most` bytes off the front.
    #[inline]
    pub(crate) fn next_chunk(&mut self, most: usize) -> Option<&'a [u8]> {
        let most = most.min(self.len);
        if most == 0 {
            return None;
        }
        while self.chunk.is_empty() {
            let page = self.next?;
            self.chunk = page.bytes();
            self.next = page.next();
        }
        let (taken, rest) = self.chunk.split_at(most.min(self.chunk.len()));
        self.chunk = rest;
        self.len -= taken.len();
        Some(taken)
    }

    /// Takes `len` bytes off the front if they are in the present page. A build that is optimised for size takes none.
    #[inline(always)]
    pub(crate) fn take_within_page(&mut self, len: usize) -> Option<&'a [u8]> {
        let left = self.len.checked_sub(len).filter(|_| FOR_SPEED)?;
        let taken = self.chunk.split_off(..len)?;
        self.len = left;
        Some(taken)
    }

    /// Takes one byte off the front, or gives zero at the end.
    #[inline]
    pub(crate) fn next_byte(&mut self) -> u8 {
        if FOR_SPEED && let Some(&[byte]) = self.take_within_page(1) {
            return byte;
        }
        self.next_chunk(1).map_or(0, |chunk| chunk[0])
    }

    /// Takes `len` bytes off the front.
    #[inline]
    pub(crate) fn split_to(&mut self, len: usize) -> Self {
        let front = Self { len: len.min(self.len), ..*self };
        if FOR_SPEED && self.take_within_page(len).is_some() {
            return front;
        }
        let mut left = len;
        while let Some(chunk) = self.next_chunk(left) {
            left -= chunk.len();
        }
        front
    }
}

impl<T: AsRef<[u8]> + ?Sized> PartialEq<T> for Bytes<'_> {
    fn eq(&self, other: &T) -> bool {
        self.chunks().flatten().eq(other.as_ref())
    }
}

impl fmt::Debug for Bytes<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("b\"")?;
        self.chunks().try_for_each(|chunk| write!(f, "{}", chunk.escape_ascii()))?;
        f.write_str("\"")
    }
}
