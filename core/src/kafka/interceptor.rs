//! Code that sees each record before it is sent, and its outcome.

use core::fmt;

use heapless::vec::VecView;

use crate::common::pool::Sink;
use crate::common::storage::Ref;
use crate::kafka::wire::record::write_header;
use crate::{Header, Record, Settled};

/// Sees every record of a producer before it is accepted, and again with its outcome.
///
/// ```
/// use batchling::{Config, Header, Intercepted, Interceptor};
///
/// struct Fleet;
///
/// impl Interceptor for Fleet {
///     fn before_send(&self, send: &mut Intercepted<'_>) -> Result<(), &'static str> {
///         send.record().get_key().ok_or("every record needs its device as the key")?;
///         send.add_header(Header::new("firmware", "1.4.2"));
///         Ok(())
///     }
/// }
///
/// let config = Config::new("localhost:9092").interceptor_static(&Fleet);
/// ```
pub trait Interceptor: Send + Sync {
    /// May add headers, or reject the record with a reason, in which case nothing is queued. It runs once for each
    /// send, on the sender's thread, with no lock held.
    fn before_send(&self, send: &mut Intercepted<'_>) -> Result<(), &'static str> {
        let _ = send;
        Ok(())
    }

    /// Runs as the outcome callback does, and just before it.
    fn on_outcome(&self, settled: &Settled<'_>) {
        let _ = settled;
    }
}

/// Two interceptors, in order.
impl<A: Interceptor, B: Interceptor> Interceptor for (A, B) {
    fn before_send(&self, send: &mut Intercepted<'_>) -> Result<(), &'static str> {
        self.0.before_send(send)?;
        self.1.before_send(send)
    }

    fn on_outcome(&self, settled: &Settled<'_>) {
        self.0.on_outcome(settled);
        self.1.on_outcome(settled);
    }
}

impl Interceptor for Ref<dyn Interceptor> {
    fn before_send(&self, send: &mut Intercepted<'_>) -> Result<(), &'static str> {
        (**self).before_send(send)
    }

    fn on_outcome(&self, settled: &Settled<'_>) {
        (**self).on_outcome(settled);
    }
}

/// A record that is about to be sent.
pub struct Intercepted<'a> {
    topic: &'a str,
    record: &'a Record<'a>,
    added: Added<'a>,
}

/// Headers as they go on the wire. Those that do not fit are only counted.
struct Added<'a> {
    bytes: &'a mut VecView<u8>,
    len: usize,
    count: u32,
}

impl Sink for Added<'_> {
    fn bytes(&mut self, bytes: &[u8]) {
        self.len = self.len.saturating_add(bytes.len());
        _ = self.bytes.extend_from_slice(bytes);
    }
}

impl<'a> Intercepted<'a> {
    pub(crate) fn new(topic: &'a str, record: &'a Record<'a>, bytes: &'a mut VecView<u8>) -> Self {
        Self { topic, record, added: Added { bytes, len: 0, count: 0 } }
    }

    /// How many headers were added, and their length.
    pub(crate) fn finish(self) -> (u32, usize) {
        (self.added.count, self.added.len)
    }

    /// The topic's name.
    pub fn topic(&self) -> &'a str {
        self.topic
    }

    /// The record, as the caller gave it.
    pub fn record(&self) -> &'a Record<'a> {
        self.record
    }

    /// Copies a header to the end of the record's. See [`Limit::Extras`](crate::Limit::Extras) for their size.
    pub fn add_header(&mut self, header: Header<'_>) {
        self.added.count += 1;
        write_header(&header, &mut self.added);
    }
}

impl fmt::Debug for Intercepted<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Intercepted").field("topic", &self.topic).field("record", self.record).finish()
    }
}
