//! Putting containers on the heap.

use alloc::string::String;

use super::{Ref, Stack, Table, Text};
use crate::common::heap::BoundedVec;
use crate::common::linked;

impl<T> Table<T> {
    /// A table that holds `reserved` items without allocating again, and grows up to `limit`.
    pub fn heap(reserved: usize, limit: usize) -> Self {
        Self::Heap(BoundedVec::new(reserved, limit))
    }
}

// Only items on the heap need to be freed.
impl<T> Drop for Stack<T> {
    #[inline]
    fn drop(&mut self) {
        while linked::HEAP_LISTS.is_linked() && self.pop().is_some() {}
    }
}

impl From<String> for Text {
    fn from(text: String) -> Self {
        Self(Ref::Heap(text.into()))
    }
}

impl From<&String> for Text {
    fn from(text: &String) -> Self {
        Self(Ref::Heap(text.as_str().into()))
    }
}
