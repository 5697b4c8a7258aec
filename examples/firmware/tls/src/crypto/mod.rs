//! The cryptography that rustls runs on: TLS 1.3 with AES-128-GCM and P-256, from RustCrypto's
//! crates. rustls does the protocol and every certificate check; these files only adapt types.
//! A chip's accelerators and random number generator plug in here.

mod cipher;
mod hash;
mod key_exchange;
mod signatures;

use alloc::{sync::Arc, vec};

use rustls::crypto::tls13::HkdfUsingHmac;
use rustls::crypto::{CipherSuiteCommon, CryptoProvider, GetRandomFailed, KeyProvider, SecureRandom};
use rustls::pki_types::PrivateKeyDer;
use rustls::sign::SigningKey;
use rustls::{CipherSuite, Error, SupportedCipherSuite, Tls13CipherSuite};

/// The suite that every TLS 1.3 server must offer.
static SUITE: Tls13CipherSuite = Tls13CipherSuite {
    common: CipherSuiteCommon {
        suite: CipherSuite::TLS13_AES_128_GCM_SHA256,
        hash_provider: &hash::Sha256Hash,
        // Records under one AES-GCM key: RFC 8446, section 5.5.
        confidentiality_limit: 1 << 24,
    },
    hkdf_provider: &HkdfUsingHmac(&hash::Sha256Hash),
    aead_alg: &cipher::Aes128,
    quic: None,
};

pub fn provider() -> CryptoProvider {
    CryptoProvider {
        cipher_suites: vec![SupportedCipherSuite::Tls13(&SUITE)],
        kx_groups: vec![&key_exchange::P256],
        signature_verification_algorithms: signatures::ALGORITHMS,
        secure_random: &Random,
        key_provider: &NoClientKey,
    }
}

/// All of the device's secrets come from here, so it must be a true random number generator.
pub fn random(bytes: &mut [u8]) -> bool {
    board::host::fill_with_random(bytes);
    true
}

#[derive(Debug)]
struct Random;

impl SecureRandom for Random {
    fn fill(&self, bytes: &mut [u8]) -> Result<(), GetRandomFailed> {
        random(bytes).then_some(()).ok_or(GetRandomFailed)
    }
}

#[derive(Debug)]
struct NoClientKey;

impl KeyProvider for NoClientKey {
    fn load_private_key(&self, _: PrivateKeyDer<'static>) -> Result<Arc<dyn SigningKey>, Error> {
        Err(Error::General("this provider cannot sign".into()))
    }
}
