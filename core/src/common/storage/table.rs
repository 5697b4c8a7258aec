//! A vector with a limit.

use core::ops::{Deref, DerefMut};

use heapless::vec::VecView;

use crate::common::heap::BoundedVec;

/// A vector with a limit: fixed in static memory, and growing up to it on the heap.
pub(crate) enum Table<T: 'static> {
    Fixed(&'static mut VecView<T>),
    Heap(BoundedVec<T>),
}

impl<T> Table<T> {
    pub fn limit(&self) -> usize {
        match self {
            Self::Fixed(items) => items.capacity(),
            Self::Heap(items) => items.capacity(),
        }
    }

    pub fn grows(&self) -> bool {
        matches!(self, Self::Heap(_))
    }

    pub fn is_full(&self) -> bool {
        self.len() >= self.limit()
    }

    pub fn room(&self) -> usize {
        self.limit().saturating_sub(self.len())
    }

    /// Adds an item and gives its index, unless the table is full.
    pub fn push(&mut self, item: T) -> Option<usize> {
        let index = self.len();
        match self {
            Self::Fixed(items) => items.push(item).ok()?,
            Self::Heap(items) => items.push(item).ok()?,
        }
        Some(index)
    }

    /// Puts an item before the one at `index`. The caller has checked that it fits.
    pub fn insert(&mut self, index: usize, item: T) {
        match self {
            Self::Fixed(items) => _ = items.insert(index, item),
            Self::Heap(items) => _ = items.insert(index, item),
        }
    }

    pub fn pop(&mut self) -> Option<T> {
        match self {
            Self::Fixed(items) => items.pop(),
            Self::Heap(items) => items.pop(),
        }
    }

    pub fn truncate(&mut self, len: usize) {
        match self {
            Self::Fixed(items) => items.truncate(len),
            Self::Heap(items) => items.truncate(len),
        }
    }

    /// Removes an item, and puts the last in its place.
    pub fn swap_remove(&mut self, index: usize) -> Option<T> {
        let last = self.len().checked_sub(1).filter(|&last| index <= last)?;
        self.swap(index, last);
        self.pop()
    }

    /// Removes an item, and keeps the order of the others.
    pub fn remove(&mut self, index: usize) {
        for next in index + 1..self.len() {
            self.swap(next - 1, next);
        }
        self.pop();
    }

    /// Removes the items that fail `keep`. The others may change places.
    pub fn retain(&mut self, mut keep: impl FnMut(&T) -> bool) {
        for index in (0..self.len()).rev() {
            if !keep(&self[index]) {
                self.swap_remove(index);
            }
        }
    }
}

impl Table<u8> {
    /// Adds `bytes`. Check [`Self::room`] first.
    pub fn append(&mut self, bytes: &[u8]) {
        match self {
            Self::Fixed(items) => _ = items.extend_from_slice(bytes),
            Self::Heap(items) => _ = items.extend_from_slice(bytes),
        }
    }
}

impl<T> Deref for Table<T> {
    type Target = [T];

    #[inline(always)]
    fn deref(&self) -> &[T] {
        match self {
            Self::Fixed(items) => items,
            Self::Heap(items) => items,
        }
    }
}

impl<T> DerefMut for Table<T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [T] {
        match self {
            Self::Fixed(items) => items,
            Self::Heap(items) => items,
        }
    }
}
