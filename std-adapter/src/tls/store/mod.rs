//! Certificates and keys out of a file or a text. Its content tells its format. No error quotes it, or a password.

mod contents;
mod encrypted_key;
mod jks;
mod pem;
mod pkcs12;

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

pub(super) use contents::{Identity, Problem};
use pem::Pem;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use x509_cert::der::Decode;

use super::restated::Certificate;
use super::roots::Roots;

/// The bundle of every public CA takes a quarter of a megabyte.
const MAX_FILE_LEN: usize = 16 << 20;

const UNKNOWN_FORMAT: Problem = "this is not PEM, PKCS12, JKS or a DER certificate";

pub(crate) struct Store<'a> {
    /// The name that errors give.
    name: String,
    bytes: Vec<u8>,
    password: Option<&'a str>,
    key_password: Option<&'a str>,
}

enum Format {
    Pem(Pem),
    Der,
    Jks,
    Pkcs12,
}

impl<'a> Store<'a> {
    pub fn new(name: &str, bytes: impl Into<Vec<u8>>) -> Self {
        Self { name: name.into(), bytes: bytes.into(), password: None, key_password: None }
    }

    pub fn read(path: &Path) -> io::Result<Self> {
        let name = path.display().to_string();
        if name.contains("-----BEGIN") {
            return Err(Self::new("a TLS file's path", []).error("this is PEM text, not a path"));
        }
        let mut bytes = Vec::new();
        let read = File::open(path).and_then(|file| file.take(MAX_FILE_LEN as u64 + 1).read_to_end(&mut bytes));
        match read {
            Ok(..=MAX_FILE_LEN) => Ok(Self::new(&name, bytes)),
            Ok(_) => Err(Self::new(&name, []).error("the file is over 16 MiB, so it is no certificate or key")),
            Err(error) => Err(io::Error::new(error.kind(), format!("{name}: {error}"))),
        }
    }

    /// Gives the store's password and that of its keys. Either serves for both if the other is missing.
    pub fn with_passwords(self, store: Option<&'a str>, key: Option<&'a str>) -> Self {
        Self { password: store.or(key), key_password: key.or(store), ..self }
    }

    pub(super) fn roots(&self) -> io::Result<Roots> {
        Roots::new(self.certificates()?).map_err(|_| self.error("a certificate is damaged"))
    }

    /// The certificates to trust or, in PEM, a chain. There is at least one.
    pub(super) fn certificates(&self) -> io::Result<Vec<CertificateDer<'static>>> {
        self.open("there is no certificate in it", |format| match format {
            Format::Pem(pem) => pem.certificates(),
            Format::Der => Ok(vec![self.bytes.clone().into()]),
            Format::Jks => jks::trusted(&self.bytes, self.password),
            Format::Pkcs12 => pkcs12::trusted(&self.bytes, self.password),
        })
    }

    /// Each key with its chain. There is at least one.
    pub(super) fn identities(&self) -> io::Result<Vec<Identity>> {
        self.open("there is no private key with a certificate in it; it may be a trust store", |format| match format {
            Format::Pem(pem) => {
                let (key, chain) = (pem.key(self.key_password)?, pem.certificates()?);
                Ok(Vec::from_iter((!chain.is_empty()).then_some(Identity { chain, key })))
            }
            Format::Der => Ok(Vec::new()),
            Format::Jks => jks::identities(&self.bytes, self.password, self.key_password),
            Format::Pkcs12 => pkcs12::identities(&self.bytes, self.password),
        })
    }

    /// A key whose certificate is elsewhere.
    pub(super) fn key(&self) -> io::Result<PrivateKeyDer<'static>> {
        match self.format() {
            Ok(Format::Pem(pem)) => pem.key(self.key_password).map_err(|problem| self.error(problem)),
            _ => Err(self.error("there is no PEM private key; give a PKCS12 or JKS file as a key store")),
        }
    }

    pub(super) fn error(&self, problem: Problem) -> io::Error {
        io::Error::new(io::ErrorKind::InvalidData, format!("{}: {problem}", self.name))
    }

    fn open<T>(&self, if_none: Problem, read: impl FnOnce(Format) -> Result<Vec<T>, Problem>) -> io::Result<Vec<T>> {
        let found = self.format().and_then(read).map_err(|problem| self.error(problem))?;
        if found.is_empty() { Err(self.error(if_none)) } else { Ok(found) }
    }

    fn format(&self) -> Result<Format, Problem> {
        match *self.bytes {
            [] => Err("it is empty"),
            [0xfe, 0xed, 0xfe, 0xed, ..] => Ok(Format::Jks),
            [0xce, 0xce, 0xce, 0xce, ..] => Err("JCEKS is not read; make it PKCS12 with `keytool -importkeystore`"),
            [0x30, 0x80..=0x84, ..] if Certificate::from_der(&self.bytes).is_ok() => Ok(Format::Der),
            [0x30, 0x80..=0x84, ..] => Ok(Format::Pkcs12),
            _ => Pem::new(&self.bytes).map(Format::Pem).ok_or(UNKNOWN_FORMAT),
        }
    }
}
