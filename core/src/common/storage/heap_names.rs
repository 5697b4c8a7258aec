//! Names on the heap.

use alloc::boxed::Box;
use alloc::collections::BTreeMap;
use alloc::string::String;
use alloc::sync::Arc;
use alloc::vec::Vec;

use super::names::{NameMap, Names};
use crate::Size;

/// The index of the name that is set aside. No other name can have it.
const ASIDE: u16 = u16::MAX;

#[derive(Default)]
struct HeapNames {
    names: Vec<Arc<str>>,
    indexes: BTreeMap<Box<[u8]>, u16>,
    max_count: usize,
    max_len: usize,
    /// Where `next_unshared` has got to.
    cursor: usize,
    aside: Option<Arc<str>>,
}

impl Names {
    pub fn heap(max_count: usize, max_len: usize) -> Self {
        Self::Heap(Box::new(HeapNames { max_count, max_len, ..HeapNames::default() }))
    }
}

impl NameMap for HeapNames {
    fn get(&self, index: u16) -> Option<&Arc<str>> {
        if index == ASIDE { self.aside.as_ref() } else { self.names.get(usize::from(index)) }
    }

    fn find(&self, name: &[u8]) -> Option<u16> {
        self.indexes.get(name).copied()
    }

    fn set(&mut self, index: u16, ascii: &[u8]) -> Result<(), Size> {
        if usize::from(index) >= self.max_count {
            return Err(Size::Topics);
        }
        if ascii.len() > self.max_len {
            return Err(Size::Name);
        }
        let name = String::from_iter(ascii.iter().copied().map(char::from)).into();
        match self.names.get_mut(usize::from(index)) {
            Some(known) => {
                let old: Arc<str> = core::mem::replace(known, name);
                // The old name may have been given another index since.
                if self.find(old.as_bytes()) == Some(index) {
                    self.indexes.remove(old.as_bytes());
                }
            }
            None => self.names.push(name),
        }
        self.indexes.insert(ascii.into(), index);
        Ok(())
    }

    fn next_unshared(&mut self) -> Option<u16> {
        self.cursor = (self.cursor + 1).checked_rem(self.names.len())?;
        (Arc::strong_count(&self.names[self.cursor]) == 1).then_some(self.cursor as u16)
    }

    fn set_aside(&mut self, index: u16) -> u16 {
        self.aside = self.get(index).map(|name| Arc::from(&**name));
        ASIDE
    }
}
