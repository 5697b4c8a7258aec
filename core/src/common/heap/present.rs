//! The heap's types.

pub(crate) use alloc::boxed::Box;
pub(crate) use alloc::sync::Arc;
use alloc::vec::Vec;
use core::ops::{Deref, DerefMut};

pub(crate) use bytes::BytesMut;
use embassy_sync::blocking_mutex::{Mutex, raw::RawMutex};

/// Whether this build has a heap. It says nothing about the machine: ask a `Tuning` for that.
pub(crate) const IS_PRESENT: bool = true;

/// An index that is a `u8` without a heap. Only memory on the heap can grow past that.
pub(crate) type SmallIndex = u32;
/// An index that is a `u16` without a heap. Only memory on the heap can grow past that.
pub(crate) type Index = u32;

/// A vector that grows up to a limit. Its methods are those of a `heapless` vector.
pub(crate) struct BoundedVec<T> {
    items: Vec<T>,
    limit: usize,
}

impl<T> BoundedVec<T> {
    /// A vector that holds `reserved` items without allocating again. Memory that is never used is never touched.
    pub fn new(reserved: usize, limit: usize) -> Self {
        Self { items: Vec::with_capacity(reserved.min(limit)), limit }
    }

    pub fn capacity(&self) -> usize {
        self.limit
    }

    pub fn push(&mut self, item: T) -> Result<(), T> {
        self.insert(self.items.len(), item)
    }

    pub fn insert(&mut self, index: usize, item: T) -> Result<(), T> {
        if self.items.len() >= self.limit {
            return Err(item);
        }
        self.items.insert(index, item);
        Ok(())
    }

    pub fn pop(&mut self) -> Option<T> {
        self.items.pop()
    }

    pub fn truncate(&mut self, len: usize) {
        self.items.truncate(len);
    }

    /// The caller has checked that `items` fit, so this never fails.
    pub fn extend_from_slice(&mut self, items: &[T]) -> Result<(), ()>
    where
        T: Clone,
    {
        self.items.extend_from_slice(items);
        Ok(())
    }
}

impl<T> Deref for BoundedVec<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        &self.items
    }
}

impl<T> DerefMut for BoundedVec<T> {
    fn deref_mut(&mut self) -> &mut [T] {
        &mut self.items
    }
}

/// A mutex of any kind. A constructor on the heap lets its caller choose the kind.
pub(crate) type Lock<T> = dyn AnyMutex<T>;

/// A mutex with its kind erased, which keeps generics off the handles.
pub(crate) trait AnyMutex<T>: Send + Sync {
    fn enter(&self, work: &mut dyn FnMut(&mut T));
}

impl<M: RawMutex + Send + Sync, T: Send> AnyMutex<T> for Mutex<M, T> {
    fn enter(&self, work: &mut dyn FnMut(&mut T)) {
        self.lock(work);
    }
}

impl<T> dyn AnyMutex<T> {
    /// Runs `work` with the lock held. It must be short, and must not run user code or wake anything.
    #[inline(always)]
    pub fn lock<R>(&self, work: impl FnOnce(&mut T) -> R) -> R {
        let mut work = Some(work);
        let mut result = None;
        self.enter(&mut |state| result = work.take().map(|work| work(state)));
        match result {
            Some(result) => result,
            None => unreachable!(),
        }
    }
}

/// As `lock`, for the hot path. It has no result to carry out, so it is a single call.
#[inline(always)]
pub(crate) fn enter<T: Send>(lock: &Lock<T>, mut work: impl FnMut(&mut T)) {
    lock.enter(&mut work);
}
