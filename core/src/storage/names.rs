//! Numbered names of topics and hosts.

#[cfg(heap)]
use alloc::{boxed::Box, collections::BTreeMap, vec::Vec};

use crate::Size;

/// Numbered names, with the sizes of their storage erased.
pub(crate) trait Names: Send + Sync {
    /// The name at `index`, or an empty one.
    fn get(&self, index: u16) -> &str;

    fn find(&self, name: &[u8]) -> Option<u16>;

    fn count(&self) -> u16;

    /// Replaces a name or, at `count()`, adds one. Fails with what is too small.
    fn set(&mut self, index: u16, name: &str) -> Result<(), Size>;
}

pub(crate) type FixedNames<const COUNT: usize, const NAME: usize> = heapless::Vec<heapless::String<NAME, u8>, COUNT>;

impl<const COUNT: usize, const NAME: usize> Names for FixedNames<COUNT, NAME> {
    fn get(&self, index: u16) -> &str {
        self.as_slice().get(usize::from(index)).map_or("", |name| name)
    }

    fn find(&self, name: &[u8]) -> Option<u16> {
        self.iter().position(|known| known.as_bytes() == name).map(|index| index as u16)
    }

    fn count(&self) -> u16 {
        self.len() as u16
    }

    fn set(&mut self, index: u16, name: &str) -> Result<(), Size> {
        if name.len() > NAME {
            return Err(Size::Name);
        }
        if usize::from(index) == self.len() {
            _ = self.push(heapless::String::new());
        }
        let place = self.get_mut(usize::from(index)).ok_or(Size::Topics)?;
        place.clear();
        place.push_str(name).map_err(|_| Size::Name)
    }
}

#[cfg(heap)]
pub(crate) struct HeapNames {
    names: Vec<Box<str>>,
    indexes: BTreeMap<Box<[u8]>, u16>,
    max_count: usize,
    max_len: usize,
}

#[cfg(heap)]
impl HeapNames {
    pub fn new(max_count: usize, max_len: usize) -> Self {
        Self { names: Vec::new(), indexes: BTreeMap::new(), max_count, max_len }
    }
}

#[cfg(heap)]
impl Names for HeapNames {
    fn get(&self, index: u16) -> &str {
        self.names.get(usize::from(index)).map_or("", |name| name)
    }

    fn find(&self, name: &[u8]) -> Option<u16> {
        self.indexes.get(name).copied()
    }

    fn count(&self) -> u16 {
        self.names.len() as u16
    }

    fn set(&mut self, index: u16, name: &str) -> Result<(), Size> {
        if name.len() > self.max_len {
            return Err(Size::Name);
        }
        if usize::from(index) >= self.max_count {
            return Err(Size::Topics);
        }
        match self.names.get_mut(usize::from(index)) {
            Some(known) => {
                self.indexes.remove(known.as_bytes());
                *known = name.into();
            }
            None => self.names.push(name.into()),
        }
        self.indexes.insert(name.as_bytes().into(), index);
        Ok(())
    }
}
