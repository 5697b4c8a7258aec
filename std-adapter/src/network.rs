//! The transport of every client on a host: TCP, with TLS on top if it is asked for.

use batchling::{Cause, Stream, Transport};

use crate::tcp::Tcp;

/// Clone one for each socket.
#[derive(Clone, Debug, Default)]
pub(crate) struct Network {
    tcp: Tcp,
    #[cfg(feature = "tls")]
    pub tls: Option<crate::Tls>,
}

impl Transport for Network {
    #[cfg(not(feature = "tls"))]
    async fn connect(&mut self, host: &str, port: u16) -> Result<impl Stream, Cause> {
        self.tcp.connect(host, port).await
    }

    #[cfg(feature = "tls")]
    async fn connect(&mut self, host: &str, port: u16) -> Result<impl Stream, Cause> {
        crate::tls::Socket::over(self.tcp.open(host, port).await?, host, self.tls.as_ref()).await
    }
}
