//! Values in the TLS heap. They do not move, so Mbed TLS can keep pointers to them.

use core::marker::PhantomData;
use core::ops::{Deref, DerefMut};
use core::ptr::NonNull;

use crate::heap;
use crate::hooks::{self, Hooks};

/// A type of which all zeros are a value.
///
/// # Safety
/// That must be so.
pub unsafe trait Zeroable {}

// SAFETY: any bytes are bytes.
unsafe impl<const LEN: usize> Zeroable for [u8; LEN] {}

pub struct Boxed<T>(NonNull<T>, PhantomData<T>);

impl<T: Zeroable> Boxed<T> {
    /// Gives `None` if the heap is full.
    ///
    /// # Safety
    /// The result must be dropped before `hooks`.
    pub unsafe fn zeroed(hooks: &Hooks<'_>) -> Option<Self> {
        const { assert!(align_of::<T>() <= heap::ALIGN) };
        let value = hooks::calloc(1, size_of::<T>());
        hooks.take_failure();
        Some(Self(NonNull::new(value.cast())?, PhantomData))
    }
}

impl<T> Deref for Boxed<T> {
    type Target = T;

    fn deref(&self) -> &T {
        // SAFETY: the block is this box's own, and holds a `T`.
        unsafe { self.0.as_ref() }
    }
}

impl<T> DerefMut for Boxed<T> {
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: as for `deref`.
        unsafe { self.0.as_mut() }
    }
}

impl<T> Drop for Boxed<T> {
    fn drop(&mut self) {
        // SAFETY: the block came from `calloc`, holds a `T`, and is not used again.
        unsafe {
            self.0.drop_in_place();
            hooks::free(self.0.as_ptr().cast());
        }
    }
}
