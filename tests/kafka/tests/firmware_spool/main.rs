//! Firmware with a spool on flash, under QEMU.

mod counts;
mod logger;
mod resets;
