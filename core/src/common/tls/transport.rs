//! TLS over any other transport.

use alloc::sync::Arc;

use rustls::ClientConfig;
use rustls::client::UnbufferedClientConnection;
use rustls::pki_types::ServerName;

use super::session::Session;
use crate::{Cause, Joined, Stream, TakeTurns, TlsFailure, Transport};

/// TLS by rustls over any other [`Transport`], for a device with an allocator. Requests and replies take turns.
///
/// It checks the broker's chain, dates and name as its [`ClientConfig`] says. rustls builds none without trusted CAs,
/// except through a method called `dangerous`, and refuses to connect while its clock gives no time.
///
/// ```
/// use batchling::stacks::Rustls;
/// use batchling::{Runner, Transport};
/// use rustls::{ClientConfig, RootCertStore, crypto::CryptoProvider, time_provider::TimeProvider};
/// # use std::sync::Arc;
///
/// async fn run(
///     mut runner: Runner,
///     tcp: impl Transport,
///     (crypto, clock): (Arc<CryptoProvider>, Arc<dyn TimeProvider>),
///     ca_der: &[u8],
/// ) -> Result<(), rustls::Error> {
///     let mut roots = RootCertStore::empty();
///     roots.add(ca_der.into())?;
///     let config = ClientConfig::builder_with_details(crypto, clock)
///         .with_safe_default_protocol_versions()?
///         .with_root_certificates(roots)
///         .with_no_client_auth();
///     runner.run(Rustls::new(tcp, Arc::new(config), &mut [0; 17 * 1024])).await;
///     Ok(())
/// }
/// ```
pub struct Rustls<'a, T> {
    transport: T,
    config: Arc<ClientConfig>,
    incoming: &'a mut [u8],
}

impl<'a, T: Transport> Rustls<'a, T> {
    /// `incoming` has to hold the broker's certificates, and each TLS record that it sends. 17 KiB holds any record.
    pub fn new(transport: T, config: Arc<ClientConfig>, incoming: &'a mut [u8]) -> Self {
        Self { transport, config, incoming }
    }
}

impl<T: Transport> Transport for Rustls<'_, T> {
    async fn connect(&mut self, host: &str, port: u16) -> Result<impl Stream, Cause> {
        let name = ServerName::try_from(host).map_err(|_| Cause::Tls(TlsFailure::WrongName))?.to_owned();
        let stream = Joined::new(self.transport.connect(host, port).await?);
        let tls = UnbufferedClientConnection::new(self.config.clone(), name).map_err(|error| Cause::from(&error))?;
        let mut session = Session::new(stream, tls, self.incoming);
        session.handshake().await?;
        let turns = TakeTurns::new(session).on_error(|cause| cause);
        Ok(turns.on_close(async |mut session, gracefully| session.close(gracefully).await))
    }
}
