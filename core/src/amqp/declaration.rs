//! Exchanges, queues and bindings.

use super::Header;

/// An exchange, a queue or a binding, for [`Publisher::declare`](super::Publisher::declare). Exchanges and queues are
/// durable, so they outlive connections and restarts.
///
/// ```
/// use batchling::amqp::{Declaration, Header};
///
/// let arguments = [Header::new("x-queue-type", "quorum")];
/// let topology = [
///     Declaration::exchange("sensors", "topic"),
///     Declaration::queue("readings").arguments(&arguments),
///     Declaration::binding("readings", "sensors", "floor.*.temperature"),
/// ];
/// ```
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[must_use]
pub struct Declaration<'a> {
    pub(super) subject: Subject<'a>,
    pub(super) arguments: &'a [Header<'a>],
}

#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub(super) enum Subject<'a> {
    Exchange([&'a str; 2]),
    Queue([&'a str; 1]),
    Binding([&'a str; 3]),
}

impl<'a> Declaration<'a> {
    /// An exchange, whose `kind` is `direct`, `topic`, `fanout`, `headers` or that of a plugin.
    pub const fn exchange(name: &'a str, kind: &'a str) -> Self {
        Self { subject: Subject::Exchange([name, kind]), arguments: &[] }
    }

    /// A queue. The default exchange, whose name is empty, routes to it by its name.
    pub const fn queue(name: &'a str) -> Self {
        Self { subject: Subject::Queue([name]), arguments: &[] }
    }

    /// A binding, by which `queue` gets the messages of `exchange` that match `routing_key`.
    pub const fn binding(queue: &'a str, exchange: &'a str, routing_key: &'a str) -> Self {
        Self { subject: Subject::Binding([queue, exchange, routing_key]), arguments: &[] }
    }

    /// Sets the optional arguments, such as `x-queue-type` or `x-max-length`.
    pub const fn arguments(self, arguments: &'a [Header<'a>]) -> Self {
        Self { arguments, ..self }
    }
}
