//! Certificates for tests, and TLS in front of the test kit's cluster.

mod certificates;
mod secured;

use std::sync::Arc;

pub use certificates::{Authority, Flaw, Identity, NAMES};
use rustls::crypto::CryptoProvider;
pub use rustls::{ALL_VERSIONS, SupportedProtocolVersion};
pub use secured::Secured;

/// The cryptography of clients and servers that tests set up themselves.
pub fn provider() -> Arc<CryptoProvider> {
    #[allow(deprecated, reason = "ring lacks post-quantum key exchange, which no test needs")]
    Arc::new(rustls::crypto::ring::default_provider())
}
