//! Numbered names of topics and hosts. All are ASCII.

use heapless::string::StringView;

use crate::Size;
use crate::common::heap::{Arc, Box};

/// A name with the size of its storage erased.
pub(crate) type Name = StringView<u8>;

/// The longest name that Kafka allows a topic.
pub(crate) const MAX_TOPIC_LEN: usize = 249;

/// Room for any topic's name.
pub(crate) type TopicString = heapless::String<MAX_TOPIC_LEN, u8>;

/// Replaces `name` with as much of `ascii` as fits. Going by characters keeps UTF-8's validator out of a firmware.
pub(crate) fn spell(name: &mut Name, ascii: &[u8]) {
    name.clear();
    ascii.iter().for_each(|byte| _ = name.push(char::from(byte & 0x7f)));
}

pub(crate) enum Names {
    Fixed(&'static mut dyn NameArray),
    Heap(Box<dyn NameMap>),
}

impl Names {
    /// The name at `index`, or an empty one.
    pub fn get(&self, index: u16) -> &str {
        match self {
            Self::Fixed(array) => array.get(index.into()),
            Self::Heap(map) => map.get(index).map_or("", |name| name),
        }
    }

    pub fn find(&self, name: &[u8]) -> Option<u16> {
        if let Self::Heap(map) = self {
            return map.find(name);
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
            Self::Fixed(array) => match array.get_mut(index.into()) {
                Some(name) if ascii.len() <= name.capacity() => {
                    spell(name, ascii);
                    Ok(())
                }
                Some(_) => Err(Size::Name),
                None => Err(Size::Topics),
            },
            Self::Heap(map) => map.set(index, ascii),
        }
    }

    /// Another pointer to the name at `index`, if the names are on the heap.
    pub fn share(&self, index: u16) -> Option<Arc<str>> {
        match self {
            Self::Fixed(_) => None,
            Self::Heap(map) => map.get(index).cloned(),
        }
    }
}

/// [`FixedNames`] of any size.
pub(crate) trait NameArray: Send + Sync {
    fn get(&self, index: usize) -> &str;
    fn get_mut(&mut self, index: usize) -> Option<&mut Name>;
}

pub(crate) type FixedNames<const COUNT: usize, const NAME: usize> = [heapless::String<NAME, u8>; COUNT];

impl<const COUNT: usize, const NAME: usize> NameArray for FixedNames<COUNT, NAME> {
    fn get(&self, index: usize) -> &str {
        self.as_slice().get(index).map_or("", |name| name)
    }

    fn get_mut(&mut self, index: usize) -> Option<&mut Name> {
        Some(self.as_mut_slice().get_mut(index)?)
    }
}

/// Names on the heap. A firmware that has a heap but keeps no names there links none of their code.
pub(crate) trait NameMap: Send + Sync {
    fn get(&self, index: u16) -> Option<&Arc<str>>;

    fn find(&self, name: &[u8]) -> Option<u16>;

    fn set(&mut self, index: u16, ascii: &[u8]) -> Result<(), Size>;

    /// Moves on to the next name, round and round. Gives its index unless the name is [shared](Names::share).
    fn next_unshared(&mut self) -> Option<u16>;

    /// Keeps the name at `index` readable under the index that this gives, until another name is set aside.
    fn set_aside(&mut self, index: u16) -> u16;
}
