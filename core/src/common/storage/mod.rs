//! Containers that live in a `static` or on the heap, so that all logic is written once.

#[cfg(heap)]
mod allocate;
mod copy;
mod grid;
#[cfg(heap)]
mod heap_names;
mod list;
mod names;
mod pointer;
mod slab;
mod table;

pub(crate) use copy::copy;
pub(crate) use grid::{Grid, Row};
pub(crate) use list::{Item, Node, Queue, Stack};
pub(crate) use names::{FixedNames, MAX_TOPIC_LEN, Name, NameMap, Names, TopicString, spell};
pub use pointer::Text;
pub(crate) use pointer::{Buffer, Owned, Ref};
pub(crate) use slab::{Slab, Slot};
pub(crate) use table::Table;

pub(crate) use crate::common::heap::{Lock, enter};
