//! A field that takes no space in a build that lacks its feature.

use core::array;

/// Holds a `T` if `LEN` is 1, and nothing if it is 0. Give `LEN` as a feature's `IS_ENABLED as usize`.
///
/// Code that uses the field needs no gate of its own. Without the feature it sees `None`, and the compiler drops it.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub(crate) struct Gated<T, const LEN: usize>([T; LEN]);

impl<T: Default, const LEN: usize> Default for Gated<T, LEN> {
    #[inline(always)]
    fn default() -> Self {
        Self(array::from_fn(|_| T::default()))
    }
}

impl<T: Default, const LEN: usize> Gated<T, LEN> {
    /// Without the feature, this drops `value`.
    #[inline(always)]
    pub fn new(value: T) -> Self {
        let mut gated = Self::default();
        if let Some(place) = gated.get_mut() {
            *place = value;
        }
        gated
    }
}

impl<T, const LEN: usize> Gated<T, LEN> {
    #[inline(always)]
    pub fn get(&self) -> Option<&T> {
        self.0.first()
    }

    #[inline(always)]
    pub fn get_mut(&mut self) -> Option<&mut T> {
        self.0.first_mut()
    }
}

impl<T, const LEN: usize> Gated<Option<T>, LEN> {
    /// The value, if the feature is on and the value is set.
    #[inline(always)]
    pub fn as_ref(&self) -> Option<&T> {
        self.get()?.as_ref()
    }

    #[inline(always)]
    pub fn as_mut(&mut self) -> Option<&mut T> {
        self.get_mut()?.as_mut()
    }
}
