//! Pointers to static or heap memory.

use core::ops::{Deref, DerefMut};

use crate::common::heap::{Arc, Box, BytesMut};

/// The only pointer to a value.
pub(crate) enum Owned<T: ?Sized + 'static> {
    Static(&'static mut T),
    Heap(Box<T>),
}

/// The only pointer to a run of bytes.
pub(crate) enum Buffer {
    Static(&'static mut [u8]),
    Heap(BytesMut),
}

/// One of many pointers to a value.
pub(crate) enum Ref<T: ?Sized + 'static> {
    Static(&'static T),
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
            Self::Heap(target) => Self::Heap(target.clone()),
        }
    }
}

/// A setting's text: a `&'static str` or, with `alloc`, a `String`. On a host with `alloc`, any `&str` will do.
#[derive(Clone)]
pub struct Text(pub(super) Ref<str>);

impl Text {
    pub(crate) fn as_str(&self) -> &str {
        &self.0
    }
}

cfg_select! {
    // A firmware must not allocate for a literal, and one impl cannot tell a literal from a borrowed text.
    all(heap, not(target_os = "none")) => {
        impl From<&str> for Text {
            fn from(text: &str) -> Self {
                Self(Ref::Heap(text.into()))
            }
        }
    }
    _ => {
        impl From<&'static str> for Text {
            fn from(text: &'static str) -> Self {
                Self(Ref::Static(text))
            }
        }
    }
}
