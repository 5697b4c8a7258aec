//! TLS by rustls, with no `std`.

mod failure;
mod session;
mod transport;
mod without_clock;

pub use transport::Rustls;
pub use without_clock::WithoutClock;
