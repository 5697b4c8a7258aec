//! HTTP over a [`Tls`], so that a token endpoint's or a schema registry's certificate is checked as a broker's is.

use std::fmt;
use std::io::{self, Read, Write};
use std::net::IpAddr;

use base64ct::{Base64, Encoding};
use rustls::pki_types::ServerName;
use rustls::{ClientConnection, StreamOwned};
use ureq::http::Uri;
use ureq::unversioned::resolver::DefaultResolver;
use ureq::unversioned::transport::{
    Buffers, ConnectProxyConnector, ConnectionDetails, Connector, Either, LazyBuffers, NextTimeout, TcpConnector,
    Transport, TransportAdapter,
};
use ureq::{Agent, Error};

use crate::Tls;

/// Makes requests to one server.
pub(crate) struct Client {
    pub agent: Agent,
    /// Whether requests leave this machine unencrypted.
    pub is_exposed: bool,
}

impl Client {
    /// `what` names the server in an error. Without `tls`, an `https` URL trusts the system's CAs.
    pub fn new(what: &str, url: &str, tls: Option<Tls>) -> io::Result<Self> {
        let invalid = |problem| io::Error::new(io::ErrorKind::InvalidInput, format!("{what} {problem}"));
        let uri = url.parse::<Uri>().unwrap_or_default();
        let (Some(scheme @ ("http" | "https")), Some(host)) = (uri.scheme_str(), uri.host()) else {
            return Err(invalid("must be an https:// or http:// URL"));
        };
        // ureq would take the default port in place of one that is no number.
        if uri.port().is_none() && uri.authority().is_some_and(|it| !it.as_str().trim_end_matches(':').ends_with(host))
        {
            return Err(invalid("has a port that is not a number up to 65535"));
        }
        let host = host.trim_matches(['[', ']']);
        let is_local = host == "localhost" || host.parse().is_ok_and(|address: IpAddr| address.is_loopback());
        let tls = (scheme == "https").then(|| tls.map_or_else(Tls::system_roots, Ok)).transpose()?;
        let is_exposed = tls.is_none() && !is_local;
        // A redirect would lead the request to a host that nobody has chosen.
        let config = Agent::config_builder().max_redirects(0).http_status_as_error(false).max_idle_connections(0);
        let config = if is_local { config.proxy(None) } else { config }.user_agent("batchling").build();
        let connector = ConnectProxyConnector::default().chain(TcpConnector::default()).chain(TlsConnector(tls));
        Ok(Self { agent: Agent::with_parts(config, connector, DefaultResolver::default()), is_exposed })
    }
}

/// The `Authorization` header for `USER:PASSWORD`.
pub(crate) fn basic(login: &[u8]) -> String {
    format!("Basic {}", Base64::encode_string(login))
}

#[derive(Debug)]
struct TlsConnector(Option<Tls>);

impl<T: Transport> Connector<T> for TlsConnector {
    type Out = Either<T, TlsTransport>;

    fn connect(&self, details: &ConnectionDetails<'_>, tcp: Option<T>) -> Result<Option<Self::Out>, Error> {
        let Some(tcp) = tcp else { return Ok(None) };
        let Some(tls) = self.0.as_ref().filter(|_| details.needs_tls()) else { return Ok(Some(Either::A(tcp))) };
        let host = details.uri.host().unwrap_or_default().trim_matches(['[', ']']);
        let name = ServerName::try_from(host.to_owned()).map_err(io::Error::other)?;
        let session = ClientConnection::new(tls.config.clone(), name).map_err(io::Error::other)?;
        Ok(Some(Either::B(TlsTransport {
            buffers: LazyBuffers::new(details.config.input_buffer_size(), details.config.output_buffer_size()),
            stream: StreamOwned::new(session, TransportAdapter::new(tcp.boxed(), details.current_time.clone())),
        })))
    }
}

/// The first write makes the handshake.
struct TlsTransport {
    buffers: LazyBuffers,
    stream: StreamOwned<ClientConnection, TransportAdapter>,
}

impl Transport for TlsTransport {
    fn buffers(&mut self) -> &mut dyn Buffers {
        &mut self.buffers
    }

    fn transmit_output(&mut self, len: usize, timeout: NextTimeout) -> Result<(), Error> {
        self.stream.sock.set_timeout(timeout);
        self.stream.write_all(&self.buffers.output()[..len])?;
        Ok(self.stream.flush()?)
    }

    fn await_input(&mut self, timeout: NextTimeout) -> Result<bool, Error> {
        self.stream.sock.set_timeout(timeout);
        let len = self.stream.read(self.buffers.input_append_buf())?;
        self.buffers.input_appended(len);
        Ok(len > 0)
    }

    fn is_open(&mut self) -> bool {
        self.stream.sock.get_mut().is_open()
    }

    fn is_tls(&self) -> bool {
        true
    }
}

impl fmt::Debug for TlsTransport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TlsTransport").finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_is_checked_and_only_plain_http_to_another_machine_is_exposed() {
        let is_exposed = |url| Client::new("it", url, None).ok().map(|client| client.is_exposed);
        for url in ["http://localhost", "http://127.0.0.1:8081/path", "http://[::1]:8081", "http://me:a@[::1]"] {
            assert_eq!(is_exposed(url), Some(false), "{url}");
        }
        assert_eq!(is_exposed("http://registry.test:8081"), Some(true));
        for url in ["http://me:secret", "http://localhost:80810", "ftp://localhost", "localhost", "http://"] {
            assert_eq!(is_exposed(url), None, "{url}");
        }
    }
}
