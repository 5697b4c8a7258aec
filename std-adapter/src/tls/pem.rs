//! Certificates and keys out of PEM. No error quotes the text, which may hold a key.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use rustls::RootCertStore;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};

/// The bundle of every public CA takes a quarter of a megabyte.
const MAX_FILE_LEN: usize = 16 << 20;

const CONVERT: &str = "convert a JKS, PKCS #12 or DER file to PEM";

pub(super) struct Pem {
    /// The name that errors give for this text.
    name: String,
    text: String,
}

impl Pem {
    pub fn new(name: &str, bytes: &[u8]) -> Self {
        // The parser needs each BEGIN and END marker on a line of its own. That is not so after a BOM, in indented
        // text, or in Java's property files.
        let text = String::from_utf8_lossy(bytes)
            .replace("-----BEGIN", "\n-----BEGIN")
            .replace("-----END", "\n-----END")
            .replace("CERTIFICATE-----", "CERTIFICATE-----\n")
            .replace("KEY-----", "KEY-----\n");
        Self { name: name.into(), text }
    }

    pub fn read(path: &Path) -> io::Result<Self> {
        let name = path.display().to_string();
        if name.contains("-----BEGIN") {
            return Err(Self::new("a TLS file's path", &[]).problem("this is PEM text, not a path"));
        }
        let mut bytes = Vec::new();
        let read = File::open(path).and_then(|file| file.take(MAX_FILE_LEN as u64 + 1).read_to_end(&mut bytes));
        match read {
            Ok(..=MAX_FILE_LEN) => Ok(Self::new(&name, &bytes)),
            Ok(_) => Err(Self::new(&name, &[]).problem("the file is over 16 MiB, so it is no certificate or key")),
            Err(error) => Err(io::Error::new(error.kind(), format!("{name}: {error}"))),
        }
    }

    pub fn certificates(&self) -> io::Result<Vec<CertificateDer<'static>>> {
        match CertificateDer::pem_slice_iter(self.text.as_bytes()).collect::<Result<Vec<_>, _>>() {
            Ok(found) if found.is_empty() => Err(self.problem(&format!("there is no PEM certificate; {CONVERT}"))),
            Ok(found) => Ok(found),
            Err(_) => Err(self.damaged()),
        }
    }

    pub fn roots(&self) -> io::Result<RootCertStore> {
        let mut roots = RootCertStore::empty();
        for certificate in self.certificates()? {
            roots.add(certificate).map_err(|_| self.damaged())?;
        }
        Ok(roots)
    }

    pub fn key(&self) -> io::Result<PrivateKeyDer<'static>> {
        PrivateKeyDer::from_pem_slice(self.text.as_bytes()).map_err(|_| match self.text.contains("PRIVATE KEY-----") {
            true => self.damaged(),
            false => self.problem(&format!("there is no PEM private key; {CONVERT}")),
        })
    }

    pub fn problem(&self, problem: &str) -> io::Error {
        io::Error::new(io::ErrorKind::InvalidData, format!("{}: {problem}", self.name))
    }

    fn damaged(&self) -> io::Error {
        self.problem(match self.text.contains("ENCRYPTED") {
            true => "the key is encrypted; decrypt it with `openssl pkey`",
            false => "the PEM is damaged or cut short",
        })
    }
}
