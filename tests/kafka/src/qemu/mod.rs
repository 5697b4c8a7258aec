//! Builds the firmware of `examples/firmware` and runs it under QEMU.
//!
//! ```no_run
//! # use batchling_kafka::qemu::Image;
//! let kafka = batchling_kafka::shared();
//! let mut device = Image::build("firmware", "firmware").machine().reaching(kafka.bootstrap()).start();
//! device.wait_for("delivered");
//! ```
//!
//! The guest's network is closed but for forwards to this machine's loopback. In the guest those
//! are at 127.0.0.1, and every name resolves to that.

mod board;
mod device;
mod flash;
mod footprint;
mod image;
mod machine;
mod modem;
mod traffic;

pub use board::Board;
pub use device::Device;
pub use flash::FlashChip;
pub use footprint::Footprint;
pub use image::Image;
pub use machine::Machine;
pub use modem::{DialFault, Modem};
pub use traffic::Traffic;
