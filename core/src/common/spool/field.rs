//! Fields that only a spool needs. They take no space in a build without the `spool` feature.

use core::ops::{Deref, DerefMut};

use crate::common::gated::Gated;
use crate::common::linked::{self, HAS_SPOOL};

/// A field that may be used only once the client is known to have a spool.
#[derive(Clone, Copy, Default)]
pub(crate) struct SpoolField<T>(Gated<T, { HAS_SPOOL as usize }>);

impl<T> SpoolField<T> {
    /// The value, unless the program uses no spool at all.
    #[inline(always)]
    pub fn if_linked(&self) -> Option<&T> {
        self.0.get().filter(|_| linked::SPOOL.is_linked())
    }

    #[inline(always)]
    pub fn if_linked_mut(&mut self) -> Option<&mut T> {
        self.0.get_mut().filter(|_| linked::SPOOL.is_linked())
    }
}

impl<T> Deref for SpoolField<T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        let Some(value) = self.0.get() else { unreachable!() };
        value
    }
}

impl<T> DerefMut for SpoolField<T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut T {
        let Some(value) = self.0.get_mut() else { unreachable!() };
        value
    }
}

/// A value that exists only while the client has a spool.
pub(crate) struct IfSpooled<T>(SpoolField<Option<T>>);

impl<T> Default for IfSpooled<T> {
    fn default() -> Self {
        Self(SpoolField::default())
    }
}

impl<T> IfSpooled<T> {
    pub fn insert(&mut self, value: T) -> &mut T {
        linked::SPOOL.link();
        self.0.insert(value)
    }

    #[inline(always)]
    pub fn get(&self) -> Option<&T> {
        self.0.if_linked()?.as_ref()
    }

    #[inline(always)]
    pub fn get_mut(&mut self) -> Option<&mut T> {
        self.0.if_linked_mut()?.as_mut()
    }

    pub fn take(&mut self) -> Option<T> {
        self.0.if_linked_mut()?.take()
    }

    #[inline(always)]
    pub fn is_some(&self) -> bool {
        self.get().is_some()
    }
}
