//! The settings that only a host has.

use std::sync::Arc;
use std::time::Duration;

use batchling::{Capacity, Config, Error, Platform, Runner};

#[cfg(feature = "compression")]
use crate::Compression;
use crate::Producer;
use crate::host::Host;
use crate::lock::HostLock;
use crate::producer::Running;
use crate::reactor::Reactor;
use crate::settings::HostSettings;
use crate::simulator::Simulator;

/// A [`Config`], and the settings that only a host has. [`Producer::builder`] makes one.
///
/// ```no_run
/// use batchling_std::{Config, Producer};
/// use std::time::Duration;
///
/// let config = Config::new("kafka-1:9092,kafka-2:9092").linger(Duration::from_millis(50));
/// let producer = Producer::builder(config).buffer_memory(256 << 20).connect()?;
/// # Ok::<(), batchling_std::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Builder {
    pub(crate) config: Config,
    pub(crate) settings: HostSettings,
    #[cfg(feature = "compression")]
    pub(crate) compression: Compression,
    #[cfg(feature = "compression")]
    pub(crate) compression_level: Option<i32>,
    #[cfg(feature = "consumer")]
    pub(crate) consumer_defaults: crate::consumer::Defaults,
}

impl Builder {
    pub(crate) fn new(config: Config) -> Self {
        Self {
            config,
            settings: HostSettings::default(),
            #[cfg(feature = "compression")]
            compression: Compression::None,
            #[cfg(feature = "compression")]
            compression_level: None,
            #[cfg(feature = "consumer")]
            consumer_defaults: Default::default(),
        }
    }

    /// Changes the [`Config`].
    pub fn configure(self, change: impl FnOnce(Config) -> Config) -> Self {
        Self { config: change(self.config), ..self }
    }

    /// `buffer.memory`: the bytes in the pool. The default is 32 MiB. Only what has been used is resident.
    pub fn buffer_memory(mut self, bytes: usize) -> Self {
        self.settings.buffer_memory = bytes;
        self
    }

    /// How long a producer that is dropped without a close may take to deliver what is left. The default is 10 s,
    /// or 1 s with a spool, which keeps the rest.
    pub fn flush_on_drop(mut self, limit: Duration) -> Self {
        self.settings.flush_on_drop = Some(limit);
        self
    }

    /// Keeps every record in the file at `path` until it has its outcome, and sends what the file holds already.
    ///
    /// [`connect`](Self::connect) makes the file if there is none. It fails with [`Error::Spool`], and changes nothing,
    /// if the file is something else or another producer has it.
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

    /// `compression.type`: none by default. A batch that does not shrink goes as it is.
    #[cfg(feature = "compression")]
    pub fn compression(self, compression: Compression) -> Self {
        Self { compression, ..self }
    }

    /// `compression.level`, for the formats that have levels.
    #[cfg(feature = "compression")]
    pub fn compression_level(self, level: i32) -> Self {
        Self { compression_level: Some(level), ..self }
    }

    /// Checks the settings and starts the producer's thread. It connects once there is something to send.
    pub fn connect(self) -> Result<Producer, Error> {
        let (host, network) = (Host::new(), self.settings.network.clone());
        self.start(host.clone(), |mut runner, _settings| {
            #[cfg(feature = "spool")]
            crate::spool::attach(&_settings.spool, async |file| runner.spool(file).await)?
                .map_or(Ok(()), crate::spool::spawn)?;
            Reactor::spawn(async move || host.keep_time(runner.run_with(|| network.clone())).await)
        })
    }

    /// For the test kit's `Simulation::connect`.
    #[doc(hidden)]
    pub fn connect_in(self, simulator: &impl Simulator) -> Result<Producer, Error> {
        self.start(simulator.platform(), |mut runner, _settings| {
            #[cfg(feature = "spool")]
            if let Some(spool) = crate::spool::attach(&_settings.spool, async |file| runner.spool(file).await)? {
                simulator.spawn(spool.run());
            }
            let transport = simulator.transport();
            simulator.spawn(async move { runner.run_with(|| transport.clone()).await });
            Ok(Reactor::simulated(simulator.driver()))
        })
    }

    /// Makes the producer, and has `run` start its runner.
    fn start(
        self,
        platform: Arc<dyn Platform>,
        run: impl FnOnce(Runner, &HostSettings) -> Result<Reactor, Error>,
    ) -> Result<Producer, Error> {
        let capacity = Capacity::host(self.settings.buffer_memory);
        #[cfg_attr(not(feature = "compression"), expect(unused_mut))]
        let (core, mut runner) = batchling::with_heap::<HostLock>(self.config, capacity, platform)?;
        #[cfg(feature = "compression")]
        if let Some(codec) = self.compression.codec(self.compression_level)? {
            runner.compress_with(codec);
        }
        Ok(Producer::new(Running {
            core,
            reactor: run(runner, &self.settings)?,
            flush_on_drop: self.settings.flush_on_drop(),
            #[cfg(feature = "consumer")]
            consumer_defaults: self.consumer_defaults,
        }))
    }
}
