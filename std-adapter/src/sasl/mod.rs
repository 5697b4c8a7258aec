//! SASL credentials for [`Config::sasl`](crate::Config::sasl), with what a host can add: randomness and a thread.
//!
//! ```no_run
//! use batchling_std::{Config, Producer, sasl};
//!
//! let credentials = sasl::scram_sha_512("gateway-12", std::env::var("KAFKA_PASSWORD")?);
//! let producer = Producer::builder(Config::new("kafka.example:9093").sasl(credentials)).connect()?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

#[cfg(feature = "oidc")]
mod oidc;
mod token;

use batchling::{Sasl, Text};
#[cfg(feature = "oidc")]
pub use oidc::Oidc;
pub use token::{Token, oauth_bearer};

/// PLAIN: sends the password as it is, so use it over TLS.
pub fn plain(user: impl Into<Text>, password: impl Into<Text>) -> Sasl {
    Sasl::plain(user, password)
}

/// SCRAM-SHA-256: each side proves that it knows the password, and neither sends it.
pub fn scram_sha_256(user: impl Into<Text>, password: impl Into<Text>) -> Sasl {
    Sasl::scram_sha_256(user, password, system_random)
}

/// SCRAM-SHA-512: each side proves that it knows the password, and neither sends it.
pub fn scram_sha_512(user: impl Into<Text>, password: impl Into<Text>) -> Sasl {
    Sasl::scram_sha_512(user, password, system_random)
}

fn system_random(bytes: &mut [u8]) -> bool {
    getrandom::fill(bytes).is_ok()
}
