//! TCP and DNS from any stack or modem driver that implements `embedded-nal-async`.

use embedded_io_async::{Error, ErrorKind};
use embedded_nal_async::{AddrType, Dns, TcpConnect};

use crate::{Cause, Stream, TakeTurns, Transport};

/// One connection at a time from an `embedded-nal-async` stack. Requests and replies take turns on it.
///
/// ```
/// use batchling::Runner;
/// use batchling::stacks::EmbeddedNal;
/// use embedded_nal_async::{Dns, TcpConnect};
///
/// async fn run(mut runner: Runner, modem: &(impl TcpConnect + Dns)) {
///     runner.run(EmbeddedNal::new(modem, modem)).await;
/// }
/// ```
#[derive(Debug)]
pub struct EmbeddedNal<T, D> {
    tcp: T,
    dns: D,
}

impl<T: TcpConnect, D: Dns> EmbeddedNal<T, D> {
    /// Connects with `tcp`, and asks `dns` for each host that is not an IP address already.
    pub const fn new(tcp: T, dns: D) -> Self {
        Self { tcp, dns }
    }
}

impl<T: TcpConnect, D: Dns> Transport for EmbeddedNal<T, D> {
    async fn connect(&mut self, host: &str, port: u16) -> Result<impl Stream, Cause> {
        let address = match host.parse() {
            Ok(address) => address,
            Err(_) => self.dns.get_host_by_name(host, AddrType::Either).await.map_err(|_| Cause::NameNotResolved)?,
        };
        let connection = self.tcp.connect((address, port).into()).await;
        connection.map(TakeTurns::new).map_err(|error| match error.kind() {
            ErrorKind::ConnectionRefused | ErrorKind::ConnectionReset => Cause::Refused,
            ErrorKind::TimedOut => Cause::ConnectTimedOut,
            _ => Cause::Unreachable,
        })
    }
}
