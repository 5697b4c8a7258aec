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
    async fn connect(&mut self, host: &str, port: u16) -> Result<impl Stream, Cause> {
        let (tcp, attempt) = self.tcp.open(host, port).await?;
        Ok(attempt.observe(cfg_select! {
            feature = "tls" => crate::tls::Socket::over(tcp, host, self.tls.as_ref()).await?,
            _ => crate::tcp::Io(tcp),
        }))
    }
}
