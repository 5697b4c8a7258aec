//! A vector with a limit.

#[cfg(heap)]
use alloc::vec::Vec;
use core::ops::{Deref, DerefMut};

use heapless::vec::VecView;

/// A vector with a limit: fixed on a device, and growing up to it on a host.
pub(crate) enum Table<T: 'static> {
    Fixed(&'static mut VecView<T>),
    #[cfg(heap)]
    Heap {
        items: Vec<T>,
        limit: usize,
    },
}

impl<T> Table<T> {
    /// A table that holds `reserved` items without allocating again. Memory that is never used is never touched.
    #[cfg(heap)]
    pub fn heap(reserved: usize, limit: usize) -> Self {
        Self::Heap { items: Vec::with_capacity(reserved.min(limit)), limit }
    }

    pub fn limit(&self) -> usize {
        match self {
            Self::Fixed(items) => items.capacity(),
            #[cfg(heap)]
            Self::Heap { limit, .. } => *limit,
        }
    }

    pub fn is_full(&self) -> bool {
        self.len() >= self.limit()
    }

    /// Adds an item and gives its index, unless the table is full.
    pub fn push(&mut self, item: T) -> Option<usize> {
        let index = self.len();
        match self {
            Self::Fixed(items) => items.push(item).ok()?,
            #[cfg(heap)]
            Self::Heap { items, limit } => (index < *limit).then(|| items.push(item))?,
        }
        Some(index)
    }

    /// Puts an item before the one at `index`. The caller has checked that it fits.
    pub fn insert(&mut self, index: usize, item: T) {
        match self {
            Self::Fixed(items) => _ = items.insert(index, item),
            #[cfg(heap)]
            Self::Heap { items, .. } => items.insert(index, item),
        }
    }

    pub fn pop(&mut self) -> Option<T> {
        match self {
            Self::Fixed(items) => items.pop(),
            #[cfg(heap)]
            Self::Heap { items, .. } => items.pop(),
        }
    }
}

impl<T> Deref for Table<T> {
    type Target = [T];

    #[inline(always)]
    fn deref(&self) -> &[T] {
        match self {
            Self::Fixed(items) => items,
            #[cfg(heap)]
            Self::Heap { items, .. } => items,
        }
    }
}

impl<T> DerefMut for Table<T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [T] {
        match self {
            Self::Fixed(items) => items,
            #[cfg(heap)]
            Self::Heap { items, .. } => items,
        }
    }
}
