//! Containers that live in a `static` on a device and on the heap on a host, so that all logic is written once.

mod copy;
#[cfg(feature = "consumer")]
mod editing;
mod grid;
mod list;
mod names;
mod pointer;
mod slab;
mod table;

pub(crate) use copy::copy;
pub(crate) use grid::{Grid, Row};
pub(crate) use list::{Item, Node, Queue, Stack};
pub(crate) use names::{FixedNames, Name, Names, spell};
pub use pointer::Text;
pub(crate) use pointer::{Buffer, Lock, Owned, Ref, enter};
pub(crate) use slab::{Slab, Slot};
pub(crate) use table::Table;
