//! Admitting sends to the pool: who may take free pages, and in which order sends wait for them.

mod own_pages;
mod room_wait;
mod sharing;
mod supply;

pub(crate) use own_pages::{OwnPages, Supplier, inline_len};
pub(crate) use room_wait::RoomWait;
pub(crate) use sharing::Reserves;
pub(crate) use supply::{Rank, Share, Supply};
