//! The settings that only a host has.

use std::time::Duration;

use batchling::{Capacity, Error};

use super::{Config, Publisher};
use crate::host::Host;
use crate::lock::HostLock;
use crate::reactor::Reactor;
use crate::settings::HostSettings;
use crate::simulator::Simulator;

/// A [`Config`], and the settings that only a host has. [`Publisher::builder`] or [`from_url`](Self::from_url) makes
/// one.
///
/// ```no_run
/// use batchling_std::amqp::Builder;
///
/// let publisher = Builder::from_url("amqp://gateway:secret@rabbit.example/plant-3")?
///     .configure(|config| config.on_outcome(|message| println!("{}: {:?}", message.tag(), message.outcome())))
///     .connect()?;
/// # Ok::<(), batchling_std::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Builder {
    config: Config,
    settings: HostSettings,
    /// An `amqps` URL asks for TLS, with the system's CAs unless others are given.
    #[cfg(feature = "tls")]
    pub(super) needs_tls: bool,
}

impl Builder {
    pub(super) fn new(config: Config) -> Self {
        Self {
            config,
            settings: HostSettings::default(),
            #[cfg(feature = "tls")]
            needs_tls: false,
        }
    }

    /// Changes the [`Config`].
    pub fn configure(self, change: impl FnOnce(Config) -> Config) -> Self {
        Self { config: change(self.config), ..self }
    }

    /// The bytes in the pool: under 2 GiB, and 32 MiB by default. Only what has been used is resident.
    pub fn buffer_memory(mut self, bytes: usize) -> Self {
        self.settings.buffer_memory = bytes;
        self
    }

    /// How long a publisher that is dropped without a close may take to deliver what is left. The default is 10 s,
    /// or 1 s with a spool, which keeps the rest.
    pub fn flush_on_drop(mut self, limit: Duration) -> Self {
        self.settings.flush_on_drop = Some(limit);
        self
    }

    /// Keeps every message and declaration in the file at `path` until it has its outcome, and sends what the file
    /// holds already. The publisher then has no transactions.
    ///
    /// [`connect`](Self::connect) makes the file if there is none. It fails with [`Error::Spool`], and changes nothing,
    /// if the file is something else or another client has it.
    #[cfg(feature = "spool")]
    pub fn spool(mut self, path: impl Into<std::path::PathBuf>) -> Self {
        self.settings.spool.path = Some(path.into());
        self
    }

    /// The size of a new [`spool`](Self::spool): at least 64 KiB, and 1 GiB by default. The file takes all of it at once.
    /// A file that exists keeps its size.
    #[cfg(feature = "spool")]
    pub fn spool_size(mut self, bytes: u64) -> Self {
        self.settings.spool.size = Some(bytes);
        self
    }

    /// Connects with TLS.
    #[cfg(feature = "tls")]
    pub fn tls(mut self, tls: crate::Tls) -> Self {
        self.settings.network.tls = Some(tls);
        self
    }

    /// Checks the settings and starts the publisher's thread. It connects once there is something to send.
    pub fn connect(self) -> Result<Publisher, Error> {
        #[cfg(feature = "tls")]
        if self.needs_tls && self.settings.network.tls.is_none() {
            return self.tls(super::url::system_roots()?).connect();
        }
        let (host, flush_on_drop) = (Host::new(), self.settings.flush_on_drop());
        let HostSettings { buffer_memory, network, .. } = self.settings;
        let (core, mut runner) =
            batchling::amqp::with_heap::<HostLock>(self.config, Capacity::host(buffer_memory), host.clone())?;
        #[cfg(feature = "spool")]
        crate::spool::attach(&self.settings.spool, async |file| runner.spool(file).await)?
            .map_or(Ok(()), crate::spool::spawn)?;
        let reactor = Reactor::spawn(async move || host.keep_time(runner.run(network)).await)?;
        Ok(Publisher::new(core, reactor, flush_on_drop))
    }

    /// For the test kit's `Simulation::connect_publisher`.
    #[doc(hidden)]
    pub fn connect_in(self, simulator: &impl Simulator) -> Result<Publisher, Error> {
        let (capacity, transport) = (Capacity::host(self.settings.buffer_memory), simulator.transport());
        let (core, mut runner) = batchling::amqp::with_heap::<HostLock>(self.config, capacity, simulator.platform())?;
        #[cfg(feature = "spool")]
        if let Some(spool) = crate::spool::attach(&self.settings.spool, async |file| runner.spool(file).await)? {
            simulator.spawn(spool.run());
        }
        simulator.spawn(async move { runner.run(transport).await });
        Ok(Publisher::new(core, Reactor::simulated(simulator.driver()), self.settings.flush_on_drop()))
    }
}
