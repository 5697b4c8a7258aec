//! PKCS12 stores, which keytool writes by default and which also go by the name PFX.

use p12_keystore::error::Error;
use p12_keystore::{Certificate, CertificateBag, KeyStore, KeyStoreEntry, Pkcs12Archive, Pkcs12ImportPolicy};
use rustls::pki_types::{CertificateDer, PrivateKeyDer};

use super::contents::{Identity, NO_PASSWORD, Problem, WRONG_PASSWORD};

/// What Java trusts: the certificates that are marked so, and each key's own. OpenSSL marks none, so then all count.
pub(super) fn trusted(bytes: &[u8], password: Option<&str>) -> Result<Vec<CertificateDer<'static>>, Problem> {
    let archive = Pkcs12Archive::from_pkcs12(bytes, password.unwrap_or_default());
    let bags = archive.map_err(|error| explain(&error, password))?.certs;
    let is_marked = |bag: &CertificateBag| bag.trusted || bag.local_key_id.is_some();
    let has_marks = bags.iter().any(is_marked);
    Ok(bags.iter().filter(|bag| !has_marks || is_marked(bag)).map(|bag| der(&bag.cert)).collect())
}

pub(super) fn identities(bytes: &[u8], password: Option<&str>) -> Result<Vec<Identity>, Problem> {
    let store = KeyStore::from_pkcs12(bytes, password.unwrap_or_default(), Pkcs12ImportPolicy::Strict);
    let store = store.map_err(|error| explain(&error, password))?;
    let identities = store.entries().filter_map(|(_, entry)| {
        let KeyStoreEntry::PrivateKeyChain(entry) = entry else { return None };
        let key = PrivateKeyDer::Pkcs8(entry.key().as_der().to_vec().into());
        Some(Identity { chain: entry.certs().iter().map(der).collect(), key })
    });
    Ok(identities.collect())
}

fn der(certificate: &Certificate) -> CertificateDer<'static> {
    certificate.as_der().to_vec().into()
}

fn explain(error: &Error, password: Option<&str>) -> Problem {
    match error {
        Error::MacError(_) | Error::UnpadError | Error::Pkcs5Error(_) => {
            password.map_or(NO_PASSWORD, |_| WRONG_PASSWORD)
        }
        Error::UnsupportedEncryptionScheme | Error::UnsupportedMacAlgorithm | Error::InvalidParameters => {
            "the store's cipher is not supported; write it again with `keytool -importkeystore`"
        }
        _ => "this is not a PKCS12 store in DER, or it is damaged; `keytool -importkeystore` writes a sound one again",
    }
}
