//! TLS for [batchling] on a microcontroller, by Mbed TLS.
//!
//! [`Tls`] secures any [`Transport`](batchling::Transport). It works in a fixed heap of its own, so the firmware needs
//! no allocator and no atomics. It always checks the broker's chain, name and dates.
//!
//! ```
//! use batchling::{Runner, Timestamp, Transport};
//! use batchling_mbedtls::{Error, Tls};
//! # fn fill_from_trng(_: &mut [u8]) -> bool { false }
//! # fn read_rtc() -> Option<Timestamp> { None }
//!
//! async fn run(mut runner: Runner, tcp: impl Transport, heap: &mut [u8; 36 * 1024], ca: &[u8]) -> Result<(), Error> {
//!     let tls = Tls::new(heap, ca, fill_from_trng, read_rtc)?;
//!     runner.run(tls.over(tcp)).await;
//!     Ok(())
//! }
//! ```
//!
//! The build compiles C, with clang, libclang, CMake and make.
#![no_std]

mod boxed;
mod error;
mod failure;
mod heap;
mod hooks;
#[cfg(all(feature = "libc", target_os = "none"))]
mod libc;
mod session;
mod tls;
mod transfer;
mod transport;
mod verify;

pub use error::Error;
pub use tls::Tls;
