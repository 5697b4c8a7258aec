//! An in-memory RabbitMQ, for testing code that uses [`batchling::amqp`].
//!
//! ```
//! # use batchling::amqp::{Config, Message};
//! # use batchling_testkit::{Simulation, amqp::Broker};
//! # use std::time::Duration;
//! let broker = Broker::new().with_queue("readings");
//! let simulation = Simulation::new(&broker);
//! let publisher = simulation.publisher(Config::new(Broker::ADDRESS));
//! simulation.go_offline();
//! publisher.try_publish("", "readings", Message::new("21.5"))?;
//! simulation.advance(Duration::from_secs(3600));
//! simulation.go_online();
//! simulation.block_on(publisher.flush(Duration::from_secs(30)))?;
//! assert_eq!(broker.bodies("readings"), ["21.5"]);
//! # Ok::<(), batchling::Error>(())
//! ```
//!
//! It follows RabbitMQ 4.2 in its handshake, limits, confirms, returns, transactions and errors. Field tables are
//! decoded by the `amq-protocol-types` crate, and nothing by batchling's own code.
//!
//! A mandatory message is both delivered and returned in two cases: for a queue named `amq.rabbitmq.reply-to.*`, as up
//! to RabbitMQ 4.1, and for an `x-delayed-message` exchange, which here routes as a direct one and without delay.

mod channel;
mod frames;
mod session;
mod state;

use std::sync::{Arc, Mutex};
use std::task::Waker;
use std::time::Duration;
use std::{fmt, io};

pub use amq_protocol_types::{AMQPValue, FieldTable};
pub use frames::StoredMessage;
pub use state::{Confirms, QueueFault, Seen};
use state::{Queue, State};

use crate::{Listener, Refusal, Server, Session, lock};

/// One broker, with the virtual host `/` and the user `guest`. A clone is another handle on it.
#[derive(Clone, Default)]
pub struct Broker(Arc<Mutex<State>>);

impl Broker {
    /// An address for it in a [`Simulation`](crate::Simulation), where any other leads to it too.
    pub const ADDRESS: &str = "rabbit:5672";

    /// A broker with no queues, and only the default exchange.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a queue.
    pub fn with_queue(self, name: &str) -> Self {
        self.change(|state| state.queues.insert(name.into(), Queue::default()));
        self
    }

    /// Serves the broker on loopback in real time.
    pub fn listen(&self) -> io::Result<Listener> {
        Listener::bind(self.clone(), 1)
    }

    /// Binds a queue to an exchange, which is made as a topic exchange if it does not exist.
    pub fn bind(&self, queue: &str, exchange: &str, routing_key: &str) {
        self.change(|state| {
            state.exchanges.entry(exchange.into()).or_insert("topic".into());
            state.bindings.insert([queue, exchange, routing_key].map(String::from));
        });
    }

    /// Deletes an exchange and its bindings.
    pub fn delete_exchange(&self, name: &str) {
        self.change(|state| {
            state.exchanges.remove(name);
            state.bindings.retain(|[_, exchange, _]| exchange != name);
        });
    }

    /// Makes a queue reject messages while it holds this many, as `x-max-length` with `reject-publish` does.
    pub fn set_queue_limit(&self, queue: &str, messages: usize) {
        self.change(|state| state.queues.entry(queue.into()).or_default().limit = Some(messages));
    }

    /// Makes a queue fail, or with `None` recover.
    pub fn set_queue_fault(&self, queue: &str, fault: Option<QueueFault>) {
        self.change(|state| state.queues.entry(queue.into()).or_default().fault = fault);
    }

    /// Takes away the permission to write to an exchange, or gives it back.
    pub fn set_write_denied(&self, exchange: &str, denied: bool) {
        self.change(|State { denied_exchanges, .. }| match denied {
            true => denied_exchanges.insert(exchange.into()),
            false => denied_exchanges.remove(exchange),
        });
    }

    /// Makes each publish close its connection with this code, such as 506 or 541.
    pub fn set_publish_error(&self, code: Option<u16>) {
        self.change(|state| state.publish_error = code);
    }

    /// Says whether new connections are refused, as by a virtual host's `max-connections`.
    pub fn set_connection_limit_reached(&self, reached: bool) {
        self.change(|state| state.connection_limit_reached = reached);
    }

    /// Adds a user, or changes one's password.
    pub fn set_password(&self, user: &str, password: &str) {
        self.change(|state| state.passwords.insert(user.into(), password.into()));
    }

    /// Sets `max_message_size`, which starts at 16 MiB.
    pub fn set_max_message_size(&self, bytes: usize) {
        self.change(|state| state.max_message_size = bytes);
    }

    /// Sets the `frame_max` that is offered, which starts at 131,072. An answer below 8,192, or below a smaller
    /// offer, ends the connection.
    pub fn set_frame_max(&self, bytes: u32) {
        self.change(|state| state.frame_max = bytes);
    }

    /// Holds confirms and the answers to commits back for `delay`, and then sends the confirms in this `manner`.
    pub fn set_confirms(&self, manner: Confirms, delay: Duration) {
        self.change(|state| (state.confirms, state.delay) = (manner, delay));
    }

    /// Raises or clears a resource alarm. During one, a connection that publishes is blocked and no longer read.
    pub fn set_alarm(&self, raised: bool) {
        self.change(|state| state.alarm = raised);
    }

    /// Closes every connection with `320 CONNECTION_FORCED`, as a shutdown does.
    pub fn close_connections(&self) {
        self.change(|state| state.shutdowns += 1);
    }

    /// The messages in a queue, oldest first. Panics if there is no such queue.
    #[track_caller]
    pub fn messages(&self, queue: &str) -> Vec<StoredMessage> {
        let messages = lock(&self.0).queues.get(queue).map(|queue| queue.messages.clone());
        messages.unwrap_or_else(|| panic!("there is no queue named {queue}"))
    }

    /// The bodies of those messages, as text.
    #[track_caller]
    pub fn bodies(&self, queue: &str) -> Vec<String> {
        self.messages(queue).iter().map(|message| String::from_utf8_lossy(&message.body).into()).collect()
    }

    /// What clients have done so far.
    pub fn seen(&self) -> Seen {
        lock(&self.0).seen.clone()
    }

    fn change<T>(&self, change: impl FnOnce(&mut State) -> T) {
        let mut state = lock(&self.0);
        change(&mut state);
        state.watchers.iter().for_each(Waker::wake_by_ref);
    }
}

impl Server for Broker {
    fn accept(&self, _: &str) -> Result<Box<dyn Session>, Refusal> {
        Ok(Box::new(session::Connection::new(self.clone())))
    }

    fn watch(&self, waker: Waker) {
        lock(&self.0).watchers.push(waker);
    }
}

impl fmt::Debug for Broker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Broker").field(&self.seen()).finish()
    }
}
