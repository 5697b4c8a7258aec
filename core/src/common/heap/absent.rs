//! Stand-ins for the types of `present.rs`, in a build that has no heap.

use core::convert::Infallible;
use core::marker::PhantomData;
use core::ops::{Deref, DerefMut};

use embassy_sync::blocking_mutex::CriticalSectionMutex;
use heapless::vec::VecView;

pub(crate) const IS_PRESENT: bool = false;

pub(crate) type SmallIndex = u8;
pub(crate) type Index = u16;

pub(crate) type Box<T> = Absent<T>;
pub(crate) type Arc<T> = Absent<T>;
pub(crate) type BoundedVec<T> = Absent<VecView<T>>;
pub(crate) type BytesMut = Absent<[u8]>;

/// A pointer to a `T` that cannot exist.
pub(crate) struct Absent<T: ?Sized>(Infallible, PhantomData<fn() -> T>);

impl<T: ?Sized> Absent<T> {
    /// Ends a match arm that cannot be reached.
    pub fn unreachable(&self) -> ! {
        match self.0 {}
    }
}

impl<T: ?Sized> Deref for Absent<T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.unreachable()
    }
}

impl<T: ?Sized> DerefMut for Absent<T> {
    fn deref_mut(&mut self) -> &mut T {
        self.unreachable()
    }
}

impl<T: ?Sized> Clone for Absent<T> {
    fn clone(&self) -> Self {
        self.unreachable()
    }
}

impl BytesMut {
    pub fn resize(&mut self, _len: usize, _fill: u8) {}

    pub fn capacity(&self) -> usize {
        self.unreachable()
    }

    pub fn split_off(&mut self, _at: usize) -> Self {
        self.unreachable()
    }
}

impl<T> Box<T> {
    /// Only code that has other heap memory at hand may call it.
    pub fn new(_value: T) -> Self {
        unreachable!()
    }
}

/// Static memory has only this kind of mutex.
pub(crate) type Lock<T> = CriticalSectionMutex<T>;

#[inline(always)]
pub(crate) fn enter<T: Send>(lock: &Lock<T>, mut work: impl FnMut(&mut T)) {
    lock.lock(|state| work(state));
}
