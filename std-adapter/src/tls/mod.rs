//! TLS settings: whom to trust, and how to prove who we are.

mod identities;
mod provider;
mod restated;
mod roots;
mod socket;
mod store;
mod verifier;

use std::path::Path;
use std::sync::Arc;
use std::{fmt, io};

use identities::Identities;
use provider::PROVIDER;
use roots::Roots;
use rustls::{ClientConfig, RootCertStore};
pub(crate) use socket::Socket;
use store::Identity;
pub(crate) use store::Store;
use verifier::Verifier;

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
    pub(crate) config: Arc<ClientConfig>,
    /// `None` for a config of the application's own, whose verifier rustls does not give back.
    verifier: Option<Verifier>,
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
        Self::trusting(roots.into())
    }

    /// Trusts only the CAs in a file that needs no password: PEM, one certificate in DER, or JKS.
    pub fn ca_file(path: impl AsRef<Path>) -> io::Result<Self> {
        Self::trusting_store(&Store::read(path.as_ref())?)
    }

    /// Trusts only the CAs in PEM text.
    pub fn ca_pem(pem: impl AsRef<[u8]>) -> io::Result<Self> {
        Self::trusting_store(&Store::new("the CA's text", pem.as_ref()))
    }

    /// Trusts only the CAs in a PKCS12 or JKS store. The file's content tells which it is, whatever its name.
    pub fn trust_store(path: impl AsRef<Path>, password: &str) -> io::Result<Self> {
        Self::trusting_store(&Store::read(path.as_ref())?.with_passwords(Some(password), None))
    }

    /// Shows a client certificate to brokers that ask for one. `chain` is a PEM file with that certificate first and
    /// then any intermediates; `key` is one with its unencrypted private key. They may be the same file.
    pub fn client_files(self, chain: impl AsRef<Path>, key: impl AsRef<Path>) -> io::Result<Self> {
        self.client(&Store::read(chain.as_ref())?, &Store::read(key.as_ref())?)
    }

    /// As [`client_files`](Self::client_files), for a key that is encrypted.
    pub fn client_files_with_password(
        self,
        chain: impl AsRef<Path>,
        key: impl AsRef<Path>,
        password: &str,
    ) -> io::Result<Self> {
        self.client(&Store::read(chain.as_ref())?, &Store::read(key.as_ref())?.with_passwords(None, Some(password)))
    }

    /// As [`client_files`](Self::client_files), from PEM text.
    pub fn client_pem(self, chain: impl AsRef<[u8]>, key: impl AsRef<[u8]>) -> io::Result<Self> {
        let chain = Store::new("the client certificate's text", chain.as_ref());
        self.client(&chain, &Store::new("the client key's text", key.as_ref()))
    }

    /// Shows the client certificate in a PKCS12, JKS or PEM store, whose password is also that of its keys.
    /// Among several, a certificate from a CA that the broker names is preferred.
    pub fn key_store(self, path: impl AsRef<Path>, password: &str) -> io::Result<Self> {
        self.client_in(&Store::read(path.as_ref())?.with_passwords(Some(password), None))
    }

    /// Accepts a certificate that names another host, as an empty `ssl.endpoint.identification.algorithm` does.
    /// Whoever holds any server certificate from a trusted CA can then pose as a broker, so use it only with a CA that
    /// signs nothing but this cluster.
    ///
    /// A `Tls` that was made from a `ClientConfig` keeps that config's verifier, and logs a warning. To skip the check
    /// there, give the config a verifier that does.
    pub fn danger_accept_any_name(mut self) -> Self {
        let Some(verifier) = &mut self.verifier else {
            emit!(warn, "danger_accept_any_name cannot change a ClientConfig's own verifier; replace the verifier");
            return self;
        };
        verifier.checks_name = false;
        Arc::make_mut(&mut self.config).dangerous().set_certificate_verifier(Arc::new(verifier.clone()));
        self
    }

    pub(crate) fn trusting_store(store: &Store<'_>) -> io::Result<Self> {
        Self::trusting(store.roots()?)
    }

    fn trusting(roots: Roots) -> io::Result<Self> {
        let algorithms = PROVIDER.signature_verification_algorithms;
        let verifier = Verifier { roots: Arc::new(roots), algorithms, checks_name: true };
        let builder = ClientConfig::builder_with_provider(PROVIDER.clone()).with_safe_default_protocol_versions();
        let builder = builder.map_err(io::Error::other)?.dangerous();
        let config = builder.with_custom_certificate_verifier(Arc::new(verifier.clone())).with_no_client_auth();
        Ok(Self { config: Arc::new(config), verifier: Some(verifier) })
    }

    pub(crate) fn client(self, chain: &Store<'_>, key: &Store<'_>) -> io::Result<Self> {
        self.showing(vec![Identity { chain: chain.certificates()?, key: key.key()? }], key)
    }

    pub(crate) fn client_in(self, store: &Store<'_>) -> io::Result<Self> {
        self.showing(store.identities()?, store)
    }

    fn showing(mut self, identities: Vec<Identity>, source: &Store<'_>) -> io::Result<Self> {
        let identities = Identities::new(identities, self.config.crypto_provider());
        let identities = identities.map_err(|problem| source.error(problem))?;
        Arc::make_mut(&mut self.config).client_auth_cert_resolver = Arc::new(identities);
        Ok(self)
    }
}

/// For what the constructors do not offer, such as revocation lists, a key in hardware or another crypto provider.
impl From<ClientConfig> for Tls {
    fn from(config: ClientConfig) -> Self {
        Self { config: Arc::new(config), verifier: None }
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
