//! PEM, as tools write it and as people paste it.

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};

use super::contents::Problem;
use super::encrypted_key;

const DAMAGED: Problem = "the PEM is damaged or cut short";

pub(super) struct Pem(String);

impl Pem {
    pub fn new(bytes: &[u8]) -> Option<Self> {
        // The parser needs each BEGIN and END marker on a line of its own. That is not so after a BOM, in indented
        // text, or in Java's property files.
        let text = String::from_utf8_lossy(bytes)
            .replace("-----BEGIN", "\n-----BEGIN")
            .replace("-----END", "\n-----END")
            .replace("CERTIFICATE-----", "CERTIFICATE-----\n")
            .replace("KEY-----", "KEY-----\n");
        text.contains("-----BEGIN").then_some(Self(text))
    }

    pub fn certificates(&self) -> Result<Vec<CertificateDer<'static>>, Problem> {
        CertificateDer::pem_slice_iter(self.without_headers().0.as_bytes()).map(|it| it.map_err(|_| DAMAGED)).collect()
    }

    pub fn key(&self, password: Option<&str>) -> Result<PrivateKeyDer<'static>, Problem> {
        if !self.0.contains("PRIVATE KEY-----") {
            return Err("there is no PEM private key");
        }
        let (text, cipher) = self.without_headers();
        // The parser skips a section with a label that it does not know.
        let relabelled = text.replace("ENCRYPTED PRIVATE KEY", "PRIVATE KEY");
        let key = PrivateKeyDer::from_pem_slice(relabelled.as_bytes()).map_err(|_| DAMAGED)?;
        let password = password.ok_or("the key is encrypted, and needs its password");
        match cipher {
            Some(cipher) => encrypted_key::traditional(key.secret_der(), cipher, password?),
            None if relabelled != text => encrypted_key::pkcs8(key.secret_der(), password?),
            None => Ok(key),
        }
    }

    /// The text without the headers of a key in OpenSSL's traditional form, and the cipher that they name.
    fn without_headers(&self) -> (String, Option<&str>) {
        let Some((before, after)) = self.0.split_once("DEK-Info:") else { return (self.0.clone(), None) };
        let (cipher, rest) = after.trim_start().split_once(char::is_whitespace).unwrap_or_default();
        (before.replace("Proc-Type: 4,ENCRYPTED", "") + rest, Some(cipher))
    }
}
