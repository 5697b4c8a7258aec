//! What only consumers do to a table.

use super::Table;

impl<T> Table<T> {
    pub fn grows(&self) -> bool {
        !matches!(self, Self::Fixed(_))
    }

    pub fn room(&self) -> usize {
        self.limit().saturating_sub(self.len())
    }

    pub fn truncate(&mut self, len: usize) {
        match self {
            Self::Fixed(items) => items.truncate(len),
            #[cfg(heap)]
            Self::Heap { items, .. } => items.truncate(len),
        }
    }

    /// Removes an item, and puts the last in its place.
    pub fn swap_remove(&mut self, index: usize) -> Option<T> {
        let last = self.len().checked_sub(1).filter(|&last| index <= last)?;
        self.swap(index, last);
        self.pop()
    }

    /// Removes the items that fail `keep`. The others may change places.
    pub fn retain(&mut self, mut keep: impl FnMut(&T) -> bool) {
        for index in (0..self.len()).rev() {
            if !keep(&self[index]) {
                self.swap_remove(index);
            }
        }
    }
}

impl Table<u8> {
    /// Adds `bytes`. Check [`Self::room`] first.
    pub fn append(&mut self, bytes: &[u8]) {
        match self {
            Self::Fixed(items) => _ = items.extend_from_slice(bytes),
            #[cfg(heap)]
            Self::Heap { items, .. } => items.extend_from_slice(bytes),
        }
    }
}
