//! Pointers to static or heap memory.

#[cfg(heap)]
use alloc::{boxed::Box, string::String, sync::Arc};
use core::ops::{Deref, DerefMut};

#[cfg(heap)]
use embassy_sync::blocking_mutex::{Mutex, raw::RawMutex};

/// The only pointer to a value.
pub(crate) enum Owned<T: ?Sized + 'static> {
    Static(&'static mut T),
    #[cfg(heap)]
    Heap(Box<T>),
}

/// The only pointer to a run of bytes.
pub(crate) enum Buffer {
    Static(&'static mut [u8]),
    #[cfg(heap)]
    Heap(bytes::BytesMut),
}

/// One of many pointers to a value.
pub(crate) enum Ref<T: ?Sized + 'static> {
    Static(&'static T),
    #[cfg(heap)]
    Heap(Arc<T>),
}

macro_rules! deref {
    ($(<$T:ident>)? for $Pointer:ty => $Target:ty) => {
        impl$(<$T: ?Sized>)? Deref for $Pointer {
            type Target = $Target;

            #[inline(always)]
            fn deref(&self) -> &$Target {
                match self {
                    Self::Static(target) => target,
                    #[cfg(heap)]
                    Self::Heap(target) => target,
                }
            }
        }
    };
    (mut $(<$T:ident>)? for $Pointer:ty => $Target:ty) => {
        deref!($(<$T>)? for $Pointer => $Target);

        impl$(<$T: ?Sized>)? DerefMut for $Pointer {
            #[inline(always)]
            fn deref_mut(&mut self) -> &mut $Target {
                match self {
                    Self::Static(target) => target,
                    #[cfg(heap)]
                    Self::Heap(target) => target,
                }
            }
        }
    };
}

deref!(mut <T> for Owned<T> => T);
deref!(mut for Buffer => [u8]);
deref!(<T> for Ref<T> => T);

impl<T: ?Sized> Clone for Ref<T> {
    fn clone(&self) -> Self {
        match self {
            Self::Static(target) => Self::Static(target),
            #[cfg(heap)]
            Self::Heap(target) => Self::Heap(target.clone()),
        }
    }
}

/// A setting's text: a `&'static str` or, with `alloc`, a `String`.
#[derive(Clone)]
pub struct Text(Ref<str>);

impl Text {
    pub(crate) fn as_str(&self) -> &str {
        &self.0
    }
}

impl From<&'static str> for Text {
    fn from(text: &'static str) -> Self {
        Self(Ref::Static(text))
    }
}

#[cfg(heap)]
impl From<String> for Text {
    fn from(text: String) -> Self {
        Self(Ref::Heap(text.into()))
    }
}

#[cfg(heap)]
impl From<&String> for Text {
    fn from(text: &String) -> Self {
        Self(Ref::Heap(text.as_str().into()))
    }
}

/// A mutex of any kind or, where there is no heap, the one kind that static memory has. That takes far less code.
#[cfg(heap)]
pub(crate) type Lock<T> = dyn Guarded<T>;
#[cfg(not(heap))]
pub(crate) type Lock<T> = embassy_sync::blocking_mutex::CriticalSectionMutex<T>;

/// As `lock`, for the hot path: with no result to carry out, that is one call on a host and none on a device.
#[inline(always)]
pub(crate) fn enter<T: Send>(lock: &Lock<T>, mut work: impl FnMut(&mut T)) {
    cfg_select! {
        heap => lock.enter(&mut work),
        _ => lock.lock(|state| work(state)),
    }
}

/// A mutex with its kind erased, which keeps generics off the handle.
#[cfg(heap)]
pub(crate) trait Guarded<T>: Send + Sync {
    fn enter(&self, work: &mut dyn FnMut(&mut T));
}

#[cfg(heap)]
impl<M: RawMutex + Send + Sync, T: Send> Guarded<T> for Mutex<M, T> {
    fn enter(&self, work: &mut dyn FnMut(&mut T)) {
        self.lock(work);
    }
}

#[cfg(heap)]
impl<T> dyn Guarded<T> {
    /// Runs `work` with the lock held. It must be short, and must not run user code or wake anything.
    #[inline(always)]
    pub fn lock<R>(&self, work: impl FnOnce(&mut T) -> R) -> R {
        let (mut work, mut result) = (Some(work), None);
        self.enter(&mut |state| result = work.take().map(|work| work(state)));
        match result {
            Some(result) => result,
            None => unreachable!(),
        }
    }
}
