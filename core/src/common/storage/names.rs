//! Numbered names of topics and hosts. All are ASCII.

#[cfg(heap)]
use alloc::{boxed::Box, collections::BTreeMap, vec::Vec};

use heapless::string::StringView;

use crate::Size;

/// A name with the size of its storage erased.
pub(crate) type Name = StringView<u8>;

/// Replaces `name` with as much of `ascii` as fits. Going by characters keeps UTF-8's validator out of a firmware.
pub(crate) fn spell(name: &mut Name, ascii: &[u8]) {
    name.clear();
    ascii.iter().for_each(|byte| _ = name.push(char::from(byte & 0x7f)));
}

pub(crate) enum Names {
    Fixed(&'static mut dyn NameSlots),
    #[cfg(heap)]
    Heap(Box<HeapNames>),
}

impl Names {
    #[cfg(heap)]
    pub fn heap(max_count: usize, max_len: usize) -> Self {
        Self::Heap(Box::new(HeapNames { names: Vec::new(), indexes: BTreeMap::new(), max_count, max_len }))
    }

    /// The name at `index`, or an empty one.
    pub fn get(&self, index: u16) -> &str {
        match self {
            Self::Fixed(slots) => slots.get(index.into()),
            #[cfg(heap)]
            Self::Heap(heap) => heap.names.get(usize::from(index)).map_or("", |name| name),
        }
    }

    pub fn find(&self, name: &[u8]) -> Option<u16> {
        #[cfg(heap)]
        if let Self::Heap(heap) = self {
            return heap.indexes.get(name).copied();
        }
        let mut index = 0;
        loop {
            match self.get(index).as_bytes() {
                [] => return None,
                known if known == name => return Some(index),
                _ => index += 1,
            }
        }
    }

    /// Replaces a name, or adds one after the last. Fails with what is too small.
    pub fn set(&mut self, index: u16, ascii: &[u8]) -> Result<(), Size> {
        match self {
            Self::Fixed(slots) => match slots.get_mut(index.into()) {
                Some(name) if ascii.len() <= name.capacity() => {
                    spell(name, ascii);
                    Ok(())
                }
                Some(_) => Err(Size::Name),
                None => Err(Size::Topics),
            },
            #[cfg(heap)]
            Self::Heap(heap) => heap.set(index, ascii),
        }
    }
}

/// [`FixedNames`] of any size.
pub(crate) trait NameSlots: Send + Sync {
    fn get(&self, index: usize) -> &str;

    fn get_mut(&mut self, index: usize) -> Option<&mut Name>;
}

pub(crate) type FixedNames<const COUNT: usize, const NAME: usize> = [heapless::String<NAME, u8>; COUNT];

impl<const COUNT: usize, const NAME: usize> NameSlots for FixedNames<COUNT, NAME> {
    fn get(&self, index: usize) -> &str {
        self.as_slice().get(index).map_or("", |name| name)
    }

    fn get_mut(&mut self, index: usize) -> Option<&mut Name> {
        Some(self.as_mut_slice().get_mut(index)?)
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
    fn set(&mut self, index: u16, ascii: &[u8]) -> Result<(), Size> {
        if usize::from(index) >= self.max_count {
            return Err(Size::Topics);
        }
        if ascii.len() > self.max_len {
            return Err(Size::Name);
        }
        let name = ascii.iter().copied().map(char::from).collect();
        match self.names.get_mut(usize::from(index)) {
            Some(known) => _ = self.indexes.remove(core::mem::replace(known, name).as_bytes()),
            None => self.names.push(name),
        }
        self.indexes.insert(ascii.into(), index);
        Ok(())
    }
}
