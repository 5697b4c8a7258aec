//! The certificates that are trusted.
//!
//! rustls lets every trusted certificate sign for any host. A trust store may also hold a broker's or a client's own
//! certificate, and whoever has that key must not become a CA by it.

use std::borrow::Cow;

use rustls::pki_types::CertificateDer;
use rustls::{Error, RootCertStore};
use x509_cert::der::{self, Decode};
use x509_cert::ext::pkix::BasicConstraints;

use super::restated::Certificate;

#[derive(Debug)]
pub(super) struct Roots {
    authorities: RootCertStore,
    /// Each of these vouches only for itself.
    leaves: Vec<CertificateDer<'static>>,
}

impl Roots {
    pub fn new(certificates: Vec<CertificateDer<'static>>) -> Result<Self, Error> {
        let mut roots = Self::from(RootCertStore::empty());
        for certificate in certificates {
            match is_leaf(&certificate) {
                Ok(true) => roots.leaves.push(certificate),
                _ => roots.authorities.add(certificate)?,
            }
        }
        Ok(roots)
    }

    /// Those at which the chain of `leaf` may end.
    pub fn for_leaf(&self, leaf: &CertificateDer<'_>) -> Result<Cow<'_, RootCertStore>, Error> {
        let mut roots = Cow::Borrowed(&self.authorities);
        if self.leaves.contains(leaf) {
            roots.to_mut().add(leaf.clone())?;
        }
        Ok(roots)
    }
}

impl From<RootCertStore> for Roots {
    fn from(authorities: RootCertStore) -> Self {
        Self { authorities, leaves: Vec::new() }
    }
}

/// An old root does not say that it is a CA's, but it is its own issuer.
fn is_leaf(der: &[u8]) -> der::Result<bool> {
    let certificate = Certificate::from_der(der)?;
    let body = certificate.tbs_certificate();
    let constraints = body.get_extension::<BasicConstraints>()?;
    Ok(constraints.map_or(body.issuer() != body.subject(), |(_, constraints)| !constraints.ca))
}
