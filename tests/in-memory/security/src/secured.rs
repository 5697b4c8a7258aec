//! TLS in front of the test kit's cluster.

use std::io::{Read, Write};
use std::sync::Arc;
use std::task::Waker;
use std::time::SystemTime;

use batchling_testkit::{Cluster, Listener, Next, Refusal, Server, Session};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::WebPkiClientVerifier;
use rustls::{ServerConfig, ServerConnection, SupportedProtocolVersion};

use crate::{Authority, Identity, provider};

/// A cluster that speaks only TLS, in a simulation or on loopback.
#[derive(Clone)]
pub struct Secured {
    cluster: Cluster,
    config: Arc<ServerConfig>,
}

impl Secured {
    /// Speaks one `version`, shows `identity`, and asks for a certificate from `clients` if that is given.
    pub fn new(
        cluster: &Cluster,
        version: &'static SupportedProtocolVersion,
        identity: &Identity,
        clients: Option<&Authority>,
    ) -> Self {
        let verifier = clients.map_or_else(WebPkiClientVerifier::no_client_auth, |ca| {
            WebPkiClientVerifier::builder_with_provider(ca.roots().into(), provider()).build().expect("a verifier")
        });
        let chain = CertificateDer::pem_slice_iter(identity.chain.as_bytes()).flatten().collect();
        let key = PrivateKeyDer::from_pem_slice(identity.key.as_bytes()).expect("a key");
        let builder = ServerConfig::builder_with_provider(provider()).with_protocol_versions(&[version]);
        let config = builder.and_then(|it| it.with_client_cert_verifier(verifier).with_single_cert(chain, key));
        Self { cluster: cluster.clone(), config: Arc::new(config.expect("sound settings")) }
    }

    /// Serves a cluster of one broker on loopback.
    pub fn listen(self) -> Listener {
        let cluster = self.cluster.clone();
        let listener = Listener::bind(self, 1).expect("a free port");
        cluster.move_broker(1, &listener.bootstrap());
        listener
    }
}

impl Server for Secured {
    fn accept(&self, address: &str) -> Result<Box<dyn Session>, Refusal> {
        let mut tls = ServerConnection::new(self.config.clone()).expect("sound settings");
        tls.set_buffer_limit(None);
        Ok(Box::new(SecuredSession { inner: self.cluster.accept(address)?, tls, plain: Vec::new() }))
    }

    fn watch(&self, waker: Waker) {
        self.cluster.watch(waker);
    }
}

struct SecuredSession {
    inner: Box<dyn Session>,
    tls: ServerConnection,
    plain: Vec<u8>,
}

impl SecuredSession {
    fn decrypt(&mut self, mut input: &[u8]) -> Option<()> {
        while !input.is_empty() {
            self.tls.read_tls(&mut input).ok().filter(|&len| len > 0)?;
            self.tls.process_new_packets().ok()?;
            // This ends in an error once there is no more for now.
            _ = self.tls.reader().read_to_end(&mut self.plain);
        }
        Some(())
    }
}

impl Session for SecuredSession {
    fn serve(&mut self, now: SystemTime, input: &mut Vec<u8>, output: &mut Vec<u8>) -> Next {
        let mut replies = Vec::new();
        let decrypted = self.decrypt(&std::mem::take(input));
        let next = decrypted.map_or(Next::Close, |()| self.inner.serve(now, &mut self.plain, &mut replies));
        self.tls.writer().write_all(&replies).expect("there is no limit");
        while self.tls.wants_write() {
            self.tls.write_tls(output).expect("a vector takes all");
        }
        next
    }

    fn is_paused(&self) -> bool {
        self.inner.is_paused()
    }
}
