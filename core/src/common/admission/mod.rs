//! Admitting sends to the pool: who may take free pages, and in which order sends wait for them.

mod own_pages;
mod reserves;
mod room_wait;
mod share;
mod supply;

pub(crate) use own_pages::{OwnPages, Supplier, inline_len};
pub(crate) use reserves::Reserves;
pub(crate) use room_wait::RoomWait;
pub(crate) use share::{Rank, Share};
pub(crate) use supply::Supply;
