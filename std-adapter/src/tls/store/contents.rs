//! What reading a store gives.

use rustls::pki_types::{CertificateDer, PrivateKeyDer};

/// Why a store cannot serve. It is a constant, so it holds no secret.
pub(crate) type Problem = &'static str;

pub(super) const NO_PASSWORD: Problem = "the store needs its password";
pub(super) const WRONG_PASSWORD: Problem = "the store's password is wrong, or the file has been altered";
pub(super) const WRONG_KEY_PASSWORD: Problem = "the key's password is wrong";

pub(crate) struct Identity {
    /// The key's own certificate comes first.
    pub chain: Vec<CertificateDer<'static>>,
    pub key: PrivateKeyDer<'static>,
}
