//! Transports and clocks for the usual embedded stacks, and TLS. One that needs a crate has a feature of that name.

#[cfg(feature = "embassy-net")]
mod embassy_net;
#[cfg(feature = "embassy-time")]
mod embassy_time;
#[cfg(feature = "embedded-nal-async")]
mod embedded_nal;
mod uptime;

#[cfg(feature = "embassy-net")]
pub use embassy_net::EmbassyNet;
#[cfg(feature = "embassy-time")]
pub use embassy_time::EmbassyTime;
#[cfg(feature = "embedded-nal-async")]
pub use embedded_nal::EmbeddedNal;
pub use uptime::Uptime;

#[cfg(all(feature = "tls", heap))]
pub use crate::common::tls::{Rustls, WithoutClock};
