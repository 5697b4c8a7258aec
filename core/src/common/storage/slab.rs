//! A table whose items keep their numbers while others come and go.

use core::mem;

use super::Table;

pub(crate) enum Slot<T> {
    Free { next: Option<u32> },
    Used(T),
}

pub(crate) struct Slab<T: 'static> {
    slots: Table<Slot<T>>,
    free: Option<u32>,
}

impl<T> Slab<T> {
    pub fn new(slots: Table<Slot<T>>) -> Self {
        Self { slots, free: None }
    }

    /// Every number in use is below this one.
    pub fn span(&self) -> u32 {
        self.slots.len() as u32
    }

    pub fn is_full(&self) -> bool {
        self.free.is_none() && self.slots.is_full()
    }

    pub fn insert(&mut self, item: T) -> Option<u32> {
        let Some(id) = self.free else { return self.slots.push(Slot::Used(item)).map(|id| id as u32) };
        if let Slot::Free { next } = mem::replace(self.slots.get_mut(id as usize)?, Slot::Used(item)) {
            self.free = next;
        }
        Some(id)
    }

    pub fn get_mut(&mut self, id: u32) -> Option<&mut T> {
        match self.slots.get_mut(id as usize)? {
            Slot::Used(item) => Some(item),
            Slot::Free { .. } => None,
        }
    }

    pub fn remove(&mut self, id: u32) -> Option<T> {
        self.get_mut(id)?;
        let next = self.free.replace(id);
        match mem::replace(self.slots.get_mut(id as usize)?, Slot::Free { next }) {
            Slot::Used(item) => Some(item),
            Slot::Free { .. } => None,
        }
    }
}
