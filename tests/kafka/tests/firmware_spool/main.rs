//! Firmware with a spool on flash, under QEMU.

mod counts;
mod images;
mod logger;
mod resets;
