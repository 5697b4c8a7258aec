//! Java's older stores.

use jks::KeyStoreError;
use jks::common::{PRIVATE_KEY_TAG, TRUSTED_CERT_TAG, VERSION_01, WHITENER_MESSAGE};
use jks::decoder::Decoder;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};

use super::contents::{Identity, NO_PASSWORD, Problem, WRONG_KEY_PASSWORD, WRONG_PASSWORD};

struct Entry {
    encrypted_key: Option<Vec<u8>>,
    chain: Vec<CertificateDer<'static>>,
}

/// What Java trusts: the first certificate of each entry. As in Java, a password is needed only to check the file.
pub(super) fn trusted(bytes: &[u8], password: Option<&str>) -> Result<Vec<CertificateDer<'static>>, Problem> {
    Ok(open(bytes, password)?.into_iter().filter_map(|entry| entry.chain.into_iter().next()).collect())
}

pub(super) fn identities(
    bytes: &[u8],
    password: Option<&str>,
    key_password: Option<&str>,
) -> Result<Vec<Identity>, Problem> {
    let key_password = utf16(key_password.ok_or(NO_PASSWORD)?);
    let identities = open(bytes, password)?.into_iter().filter_map(|Entry { encrypted_key, chain }| {
        let key = jks::keyprotector::decrypt(&encrypted_key?, &key_password, <[u8]>::to_vec);
        Some(key.map(|key| Identity { chain, key: PrivateKeyDer::Pkcs8(key.into()) }).map_err(|_| WRONG_KEY_PASSWORD))
    });
    identities.collect()
}

fn open(bytes: &[u8], password: Option<&str>) -> Result<Vec<Entry>, Problem> {
    entries(bytes, password).map_err(|error| match error {
        KeyStoreError::InvalidDigest => WRONG_PASSWORD,
        _ => "the JKS store is damaged or cut short",
    })
}

/// The crate's own `load` needs a password, takes only ASCII for it, and reserves memory for any count that it reads.
fn entries(mut bytes: &[u8], password: Option<&str>) -> jks::Result<Vec<Entry>> {
    let mut decoder = Decoder::new(&mut bytes);
    decoder.update_digest(&utf16(password.unwrap_or_default()));
    decoder.update_digest(WHITENER_MESSAGE);
    let (_magic, version, count) = (decoder.read_u32()?, decoder.read_u32()?, decoder.read_u32()?);
    let mut entries = Vec::new();
    for _ in 0..count {
        let (tag, _alias, _date) = (decoder.read_u32()?, decoder.read_string()?, decoder.read_u64()?);
        let (encrypted_key, chain_len) = match tag {
            TRUSTED_CERT_TAG => (None, 1),
            // A key is stored as a certificate was in version 1: a length, and that many bytes.
            PRIVATE_KEY_TAG => (Some(decoder.read_certificate(VERSION_01)?.content), decoder.read_u32()?),
            _ => return Err(KeyStoreError::UnknownEntryTag(tag)),
        };
        let chain = (0..chain_len).map(|_| Ok(decoder.read_certificate(version)?.content.into()));
        entries.push(Entry { encrypted_key, chain: chain.collect::<jks::Result<_>>()? });
    }
    password.map_or(Ok(()), |_| decoder.verify_digest())?;
    Ok(entries)
}

fn utf16(password: &str) -> Vec<u8> {
    password.encode_utf16().flat_map(u16::to_be_bytes).collect()
}
