//! A mutable reference that the futures of one task use in turn.

use core::cell::Cell;

/// Does the job of a `RefCell<&mut T>`. The reference is taken out while it is in use, so there is no count of borrows
/// to keep. A `RefCell` here takes about 180 bytes more of a firmware's flash.
pub(super) struct SharedMut<'a, T>(Cell<Option<&'a mut T>>);

impl<'a, T> SharedMut<'a, T> {
    pub fn new(target: &'a mut T) -> Self {
        Self(Cell::new(Some(target)))
    }

    /// Runs `work` on the target. `work` must not call this again.
    #[inline(always)]
    pub fn with<R>(&self, work: impl FnOnce(&mut T) -> R) -> R {
        let mut borrow = Borrow { owner: self, target: self.0.take() };
        let Some(target) = &mut borrow.target else { unreachable!() };
        work(target)
    }
}

/// Puts the reference back even after a panic, because each link uses it once more as the link is dropped.
struct Borrow<'s, 'a, T> {
    owner: &'s SharedMut<'a, T>,
    target: Option<&'a mut T>,
}

impl<T> Drop for Borrow<'_, '_, T> {
    #[inline(always)]
    fn drop(&mut self) {
        self.owner.0.set(self.target.take());
    }
}
