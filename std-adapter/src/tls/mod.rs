//! TLS settings: whom to trust, and how to prove who we are.

mod any_name;
mod pem;
mod socket;

use std::path::Path;
use std::sync::Arc;
use std::{fmt, io};

use any_name::AnyName;
use pem::Pem;
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{ClientConfig, InconsistentKeys, RootCertStore};
pub(crate) use socket::Socket;

use crate::logging::emit;

/// TLS 1.2 and 1.3, by rustls. The broker's certificate must come from a trusted CA, be in date, and name the host.
///
/// ```no_run
/// use batchling_std::{Config, Producer, Tls};
///
/// let tls = Tls::ca_file("ca.pem")?.client_files("gateway.pem", "gateway.key")?;
/// let producer = Producer::builder(Config::new("kafka.example:9093")).tls(tls).connect()?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
#[must_use]
pub struct Tls {
    config: Arc<ClientConfig>,
    /// `None` for a config of the application's own, whose verifier rustls does not give back.
    roots: Option<Arc<RootCertStore>>,
}

impl Tls {
    /// Trusts the CAs that the operating system does, or those in `SSL_CERT_FILE` and `SSL_CERT_DIR` if either is set.
    pub fn system_roots() -> io::Result<Self> {
        let found = rustls_native_certs::load_native_certs();
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(found.certs);
        if roots.is_empty() {
            let why = found.errors.first().map(|error| format!(" ({error})")).unwrap_or_default();
            let problem = format!("the system has no CA certificates{why}; install them, or give a CA file");
            return Err(io::Error::new(io::ErrorKind::NotFound, problem));
        }
        Self::trusting(roots)
    }

    /// Trusts only the CAs in a PEM file.
    pub fn ca_file(path: impl AsRef<Path>) -> io::Result<Self> {
        Self::trusting(Pem::read(path.as_ref())?.roots()?)
    }

    /// Trusts only the CAs in PEM text.
    pub fn ca_pem(pem: impl AsRef<[u8]>) -> io::Result<Self> {
        Self::trusting(Pem::new("the CA's text", pem.as_ref()).roots()?)
    }

    /// Shows a client certificate to brokers that ask for one. `chain` is a PEM file with that certificate first and
    /// then any intermediates; `key` is one with its unencrypted private key. They may be the same file.
    pub fn client_files(self, chain: impl AsRef<Path>, key: impl AsRef<Path>) -> io::Result<Self> {
        self.client(&Pem::read(chain.as_ref())?, &Pem::read(key.as_ref())?)
    }

    /// As [`client_files`](Self::client_files), from PEM text.
    pub fn client_pem(self, chain: impl AsRef<[u8]>, key: impl AsRef<[u8]>) -> io::Result<Self> {
        let chain = Pem::new("the client certificate's text", chain.as_ref());
        self.client(&chain, &Pem::new("the client key's text", key.as_ref()))
    }

    /// Accepts a certificate that names another host, as an empty `ssl.endpoint.identification.algorithm` does.
    /// Whoever holds any server certificate from a trusted CA can then pose as a broker, so use it only with a CA that
    /// signs nothing but this cluster.
    ///
    /// A `Tls` that was made from a `ClientConfig` keeps that config's verifier, and logs a warning. To skip the check
    /// there, give the config a verifier that does.
    pub fn danger_accept_any_name(mut self) -> Self {
        let Some(roots) = self.roots.clone() else {
            emit!(warn, "danger_accept_any_name cannot change a ClientConfig's own verifier; replace the verifier");
            return self;
        };
        let algorithms = self.config.crypto_provider().signature_verification_algorithms;
        let verifier = AnyName { roots, algorithms };
        Arc::make_mut(&mut self.config).dangerous().set_certificate_verifier(Arc::new(verifier));
        self
    }

    fn trusting(roots: RootCertStore) -> io::Result<Self> {
        #[allow(
            deprecated,
            reason = "ring lacks post-quantum key exchange, but builds in seconds with only a C compiler"
        )]
        let (roots, provider) = (Arc::new(roots), Arc::new(rustls::crypto::ring::default_provider()));
        let builder = ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions();
        let config = builder.map_err(io::Error::other)?.with_root_certificates(roots.clone()).with_no_client_auth();
        Ok(Self { config: Arc::new(config), roots: Some(roots) })
    }

    fn client(mut self, chain: &Pem, key: &Pem) -> io::Result<Self> {
        let certified = CertifiedKey::from_der(chain.certificates()?, key.key()?, self.config.crypto_provider());
        let certified = certified.map_err(|error| match error {
            rustls::Error::InconsistentKeys(InconsistentKeys::KeyMismatch) => {
                key.problem("the key does not belong to the client certificate, which must come first in its chain")
            }
            rustls::Error::InvalidCertificate(_) => {
                chain.problem("the certificate is damaged, or older than version 3")
            }
            _ => key.problem(
                "the key must be RSA of 2048 to 4096 bits, ECDSA P-256 or P-384, or Ed25519; \
                 an ECDSA key from Java's keytool lacks its public half, which `openssl ec` adds",
            ),
        })?;
        Arc::make_mut(&mut self.config).client_auth_cert_resolver = Arc::new(SingleCertAndKey::from(certified));
        Ok(self)
    }
}

/// For what the constructors do not offer, such as revocation lists, a key in hardware or another crypto provider.
impl From<ClientConfig> for Tls {
    fn from(config: ClientConfig) -> Self {
        Self { config: Arc::new(config), roots: None }
    }
}

impl fmt::Debug for Tls {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let client_certificate = self.config.client_auth_cert_resolver.has_certs();
        f.debug_struct("Tls").field("client_certificate", &client_certificate).finish_non_exhaustive()
    }
}

impl crate::Builder {
    /// Connects to every broker with TLS.
    pub fn tls(mut self, tls: Tls) -> Self {
        self.settings.network.tls = Some(tls);
        self
    }
}
