//! What kind of cluster to start.

use crate::Cluster;

/// A cluster that is yet to start. See [`Cluster::with_brokers`].
#[derive(Clone, Debug)]
#[must_use]
pub struct Settings {
    pub(crate) brokers: u32,
    pub(crate) properties: Vec<(String, String)>,
    pub(crate) listeners: Vec<Listener>,
    pub(crate) format_arguments: Vec<String>,
    pub(crate) at_full_speed: bool,
}

impl Settings {
    /// Sets a property on every node, over any value that the harness would give it. `{id}` stands for the node's id.
    pub fn property(mut self, name: &str, value: &str) -> Self {
        self.properties.push((name.into(), value.into()));
        self
    }

    /// Adds a listener to every broker.
    pub fn listener(mut self, listener: Listener) -> Self {
        self.listeners.push(listener);
        self
    }

    /// Adds arguments to `kafka-storage format`, such as `--add-scram` and a user.
    pub fn format_arguments(mut self, arguments: &[&str]) -> Self {
        self.format_arguments.extend(arguments.iter().map(|&argument| argument.into()));
        self
    }

    /// Keeps the JVM's optimising compiler, for benchmarks: the start costs more, the load less.
    pub fn at_full_speed(mut self) -> Self {
        self.at_full_speed = true;
        self
    }

    /// Starts the cluster, and waits until every broker knows all the others.
    pub fn start(self) -> Cluster {
        Cluster::start(&self)
    }
}

/// A listener beside the plaintext one that the brokers and the harness use among themselves.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Listener {
    pub(crate) name: &'static str,
    pub(crate) protocol: &'static str,
    pub(crate) is_proxied: bool,
    pub(crate) is_named: bool,
}

impl Listener {
    /// A listener that speaks `PLAINTEXT`, `SSL`, `SASL_PLAINTEXT` or `SASL_SSL`. Its keys and
    /// users are properties that begin with `listener.name.` and its name in lower case.
    pub fn new(name: &'static str, protocol: &'static str) -> Self {
        Self { name, protocol, is_proxied: false, is_named: false }
    }

    /// Advertises the host `localhost` in place of its address.
    pub fn named(mut self) -> Self {
        self.is_named = true;
        self
    }

    /// Puts a [`Proxy`](crate::Proxy) in front of each broker, and advertises that instead.
    pub fn proxied(mut self) -> Self {
        self.is_proxied = true;
        self
    }
}
