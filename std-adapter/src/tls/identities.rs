//! The client's certificates, and the choice among them.

use std::sync::Arc;

use rustls::SignatureScheme;
use rustls::client::ResolvesClientCert;
use rustls::crypto::CryptoProvider;
use rustls::sign::CertifiedKey;
use x509_cert::der::{Decode, Encode};

use super::provider;
use super::restated::Certificate;
use super::store::{Identity, Problem};

/// One for each key in a store.
#[derive(Debug)]
pub(super) struct Identities(Vec<Arc<CertifiedKey>>);

impl Identities {
    pub fn new(identities: Vec<Identity>, provider: &CryptoProvider) -> Result<Self, Problem> {
        identities.into_iter().map(|identity| certify(identity, provider)).collect::<Result<_, _>>().map(Self)
    }
}

/// rustls would compare the keys too, but cannot read a version 1 certificate.
fn certify(Identity { chain, key }: Identity, provider: &CryptoProvider) -> Result<Arc<CertifiedKey>, Problem> {
    let key = provider::signing_key(&key, provider)
        .ok_or("the key must be RSA of 2048 to 4096 bits, ECDSA on P-256, P-384 or P-521, or Ed25519")?;
    let leaf = chain.first().and_then(|leaf| Certificate::from_der(leaf).ok());
    let certified = leaf.and_then(|leaf| leaf.tbs_certificate().subject_public_key_info().to_der().ok());
    let certified = certified.ok_or("the key's certificate is damaged")?;
    if key.public_key().is_some_and(|public| *public != *certified) {
        return Err("the key does not belong to the client certificate, which must come first in its chain");
    }
    Ok(Arc::new(CertifiedKey::new(chain, key)))
}

impl ResolvesClientCert for Identities {
    /// As Java does, this prefers a certificate from a CA that the broker has named.
    fn resolve(&self, named: &[&[u8]], _: &[SignatureScheme]) -> Option<Arc<CertifiedKey>> {
        let has_named_issuer = |der: &[u8]| {
            let issuer = Certificate::from_der(der).and_then(|it| it.tbs_certificate().issuer().to_der());
            issuer.is_ok_and(|issuer| named.contains(&&*issuer))
        };
        let preferred = self.0.iter().find(|identity| identity.cert.iter().any(|der| has_named_issuer(der)));
        preferred.or(self.0.first()).cloned()
    }

    fn has_certs(&self) -> bool {
        true
    }
}
