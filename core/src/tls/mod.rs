//! TLS, by rustls.

mod failure;

pub use failure::TlsFailure;
