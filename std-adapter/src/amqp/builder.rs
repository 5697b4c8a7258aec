//! The settings that only a host has.

use std::time::Duration;

use batchling::{Capacity, Error};

use super::{Config, Publisher};
use crate::host::Host;
use crate::lock::HostLock;
use crate::reactor::Reactor;
use crate::settings::HostSettings;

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

    /// How long a publisher that is dropped without a close may take to deliver what is left. The default is 10 s.
    pub fn flush_on_drop(mut self, limit: Duration) -> Self {
        self.settings.flush_on_drop = Some(limit);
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
        let reactor = Reactor::spawn(async move || host.keep_time(runner.run(network)).await)?;
        Ok(Publisher::new(core, reactor, flush_on_drop))
    }
}
