//! The clients that live in the simulation, and the machine that they run on.

use super::{
    Simulation,
    clock::{START_UNIX_MS, Timer},
};
use crate::lock;
use batchling::{Instant, Platform, Timestamp};
use std::task::Waker;

impl Simulation {
    /// A machine on the virtual clock. It has one timer, so each runner needs a platform of its own.
    pub fn platform(&self) -> impl Platform + use<> {
        self.platform_since(0)
    }

    /// A machine whose monotonic clock read zero at this time.
    pub(super) fn platform_since(&self, booted_at: u64) -> impl Platform + use<> {
        let entropy = self.world().network.random.u32(..);
        Device { timer: Timer::new(&self.world), entropy, booted_at }
    }

    /// Says whether platforms know the wall time. They start out knowing it.
    pub fn set_wall_clock_known(&self, known: bool) {
        self.world().wall_clock_known = known;
    }

    /// The true time, as [`set_wall_clock`](batchling::Producer::set_wall_clock) and records take it.
    pub fn timestamp(&self) -> Timestamp {
        Timestamp::from_unix_millis(START_UNIX_MS + self.world().time.now)
    }
}

struct Device {
    timer: Timer,
    entropy: u32,
    booted_at: u64,
}

impl Platform for Device {
    fn now(&self) -> Instant {
        Instant::from_millis(lock(&self.timer.world).time.now - self.booted_at)
    }

    fn wake_at(&self, at: Instant, waker: &Waker) {
        match at {
            Instant::NEVER => self.timer.cancel(),
            _ => self.timer.set(at.as_millis().saturating_add(self.booted_at), waker),
        }
    }

    fn wall_clock(&self) -> Option<Timestamp> {
        let world = lock(&self.timer.world);
        world.wall_clock_known.then(|| Timestamp::from_unix_millis(START_UNIX_MS + world.time.now))
    }

    fn entropy(&self) -> u32 {
        self.entropy
    }
}

#[cfg(feature = "alloc")]
mod producers {
    use super::Simulation;
    use batchling::{Capacity, Config, Producer, Runner};
    use embassy_sync::blocking_mutex::raw::CriticalSectionRawMutex;
    use std::sync::Arc;

    const DEFAULT_POOL_BYTES: usize = 64 * 1024;

    /// Producers. Each is a real [`batchling::Producer`], so code that is written for firmware takes it as it is.
    impl Simulation {
        /// Starts a producer with a pool of 64 KiB and no other limits. Panics if the settings are invalid.
        #[track_caller]
        pub fn producer(&self, config: Config) -> Producer {
            self.producer_with(config, Capacity { buffer: 4096, ..Capacity::host(DEFAULT_POOL_BYTES) })
        }

        /// Starts a producer with these sizes, such as a firmware's [`Memory::CAPACITY`](batchling::Memory::CAPACITY).
        /// With a firmware's sizes it is tuned as that firmware is, and has the same limits.
        #[track_caller]
        pub fn producer_with(&self, config: Config, capacity: Capacity) -> Producer {
            let (producer, mut runner) = self.producer_and_runner(config, capacity);
            let transport = self.transport();
            self.spawn(async move { runner.run_with(|| transport.clone()).await });
            producer
        }

        /// Makes a producer whose runner the test drives itself, over a [`transport`](Self::transport).
        #[track_caller]
        pub fn producer_and_runner(&self, config: Config, capacity: Capacity) -> (Producer, Runner) {
            match batchling::with_heap::<CriticalSectionRawMutex>(config, capacity, Arc::new(self.platform())) {
                Ok(parts) => parts,
                Err(error) => panic!("{error}"),
            }
        }
    }
}

#[cfg(feature = "std")]
mod hosts {
    use super::Simulation;
    use crate::simulation::host::Host;
    use batchling::Error;
    use batchling_std::{Builder, Producer};

    /// Clients of `batchling-std`, for code that holds its types. They run on the virtual clock and network, with no
    /// thread and no TLS.
    ///
    /// A call that blocks runs the simulation until it is done, as [`block_on`](Self::block_on) does. In a spawned task
    /// it cannot, and fails with [`Error::WouldDeadlock`] if it has to wait: await its `_async` twin there.
    ///
    /// ```
    /// # use batchling_std::{Config, Error, Producer, Record};
    /// # use batchling_testkit::{Cluster, Simulation};
    /// # use std::time::Duration;
    /// let simulation = Simulation::new(&Cluster::new(1).with_topic("orders", 1));
    /// let producer = simulation.connect(Producer::builder(Config::new(Cluster::BOOTSTRAP)))?;
    /// simulation.go_offline();
    /// producer.topic("orders")?.send(Record::new("17"))?;
    /// assert!(matches!(producer.flush(Duration::from_secs(3600)), Err(Error::TimedOut(_))));
    /// assert_eq!(simulation.elapsed(), Duration::from_secs(3600));
    /// # simulation.go_online();
    /// # Ok::<(), Error>(())
    /// ```
    impl Simulation {
        /// As [`Builder::connect`], in this simulation. Consumers, listeners and requesters attach to the producer as usual.
        pub fn connect(&self, builder: Builder) -> Result<Producer, Error> {
            builder.connect_in(&Host(self))
        }

        /// As [`connect`](Self::connect), for a RabbitMQ publisher.
        #[cfg(feature = "amqp")]
        pub fn connect_publisher(
            &self,
            builder: batchling_std::amqp::Builder,
        ) -> Result<batchling_std::amqp::Publisher, Error> {
            builder.connect_in(&Host(self))
        }
    }
}

#[cfg(feature = "consumer")]
mod consumers {
    use super::Simulation;
    use crate::{Compression, cluster::codec};
    use batchling::consumer::{CodecId, Consumer, Flaw, Listener, Replies, Requester, Retries, Subscription};
    use batchling::{Error, Producer, Topic};
    use embassy_sync::blocking_mutex::raw::CriticalSectionRawMutex;

    /// Consumers. Each is attached to a [`producer`](Self::producer) and is on the heap; these panic if its settings are
    /// invalid. To test a firmware's own sizes, call its constructor with `Box::leak(Box::new(ConsumerMemory::new()))`.
    impl Simulation {
        /// Starts a consumer.
        #[track_caller]
        pub fn consumer(&self, producer: &Producer, subscription: Subscription) -> Consumer {
            valid(Consumer::with_heap::<CriticalSectionRawMutex>(producer, subscription.decompress_with(decompress)))
        }

        /// Starts a listener. Nothing is handled until it is run.
        #[track_caller]
        pub fn listener(&self, producer: &Producer, subscription: Subscription, retries: Retries) -> Listener {
            valid(Listener::with_heap(self.consumer(producer, retries.exclude_dead_letters(subscription)), retries))
        }

        /// Starts a requester.
        #[track_caller]
        pub fn requester(&self, requests: &Topic, replies: Replies) -> Requester {
            valid(Requester::with_heap::<CriticalSectionRawMutex>(requests, replies.decompress_with(decompress)))
        }
    }

    #[track_caller]
    fn valid<T>(made: Result<T, Error>) -> T {
        match made {
            Ok(made) => made,
            Err(error) => panic!("{error}"),
        }
    }

    fn decompress(codec: CodecId, packed: &[u8], limit: usize, plain: &mut Vec<u8>) -> Result<(), Flaw> {
        let codec = [Compression::Gzip, Compression::Snappy, Compression::Lz4, Compression::Zstd][codec as usize];
        plain.extend(codec::decompress(&packed.to_vec().into(), codec).map_err(|_| Flaw::Malformed)?);
        if plain.len() > limit { Err(Flaw::ExpandsTooFar) } else { Ok(()) }
    }
}

#[cfg(feature = "amqp")]
mod publishers {
    use super::Simulation;
    use batchling::{
        Capacity,
        amqp::{Config, Publisher, Runner},
    };
    use embassy_sync::blocking_mutex::raw::CriticalSectionRawMutex;
    use std::sync::Arc;

    /// Publishers. Each is a real [`Publisher`], so code that is written for firmware takes it as it is.
    impl Simulation {
        /// Starts a publisher with a pool of 64 KiB. Panics if the settings are invalid.
        #[track_caller]
        pub fn publisher(&self, config: Config) -> Publisher {
            let capacity = Capacity { buffer: 4096, ..Capacity::host(64 * 1024) };
            let ((publisher, mut runner), transport) = (self.publisher_and_runner(config, capacity), self.transport());
            self.spawn(async move { runner.run(transport).await });
            publisher
        }

        /// As [`boot`](Self::boot), for a publisher: turns the power off and on, and starts one with a spool on
        /// `storage`.
        #[cfg(feature = "spool")]
        pub fn boot_publisher(
            &self,
            config: Config,
            capacity: Capacity,
            storage: impl batchling::spool::Storage + 'static,
        ) -> Result<Publisher, batchling::Error> {
            let platform = Arc::new(self.power_on());
            let (publisher, mut runner) =
                batchling::amqp::with_heap::<CriticalSectionRawMutex>(config, capacity, platform)?;
            let spool = self.block_on(self.while_powered(runner.spool(storage))).ok_or(batchling::Error::Closed)??;
            let transport = self.transport();
            self.spawn_powered(
                async move { _ = embassy_futures::join::join(spool.run(), runner.run(transport)).await },
            );
            Ok(publisher)
        }

        /// Makes a publisher whose runner the test drives itself, over a [`transport`](Self::transport).
        #[track_caller]
        pub fn publisher_and_runner(&self, config: Config, capacity: Capacity) -> (Publisher, Runner) {
            match batchling::amqp::with_heap::<CriticalSectionRawMutex>(config, capacity, Arc::new(self.platform())) {
                Ok(parts) => parts,
                Err(error) => panic!("{error}"),
            }
        }
    }
}

#[cfg(feature = "spool")]
mod power {
    use super::Simulation;
    use crate::lock;
    use batchling::{Capacity, Config, Error, Platform, Producer, spool::Storage};
    use embassy_futures::join::join;
    use embassy_sync::blocking_mutex::raw::CriticalSectionRawMutex;
    use std::{future::poll_fn, pin::pin, sync::Arc, task::Poll};

    /// Power. The simulation has one supply. It feeds each [`Flash`](crate::Flash) and [`Disk`](crate::Disk), and the
    /// device that was booted last.
    ///
    /// ```
    /// # use batchling::{Config, Memory, Record};
    /// # use batchling_testkit::{Cluster, Flash, Simulation};
    /// # use std::time::Duration;
    /// let cluster = Cluster::new(1).with_topic("readings", 1);
    /// let simulation = Simulation::new(&cluster);
    /// let flash = Flash::<8>::new(&simulation, 64 * 1024);
    /// let sizes = <Memory!(pages: 16, partitions: 8)>::CAPACITY;
    /// let boot = || simulation.boot(Config::new(Cluster::BOOTSTRAP), sizes, flash.storage());
    ///
    /// simulation.go_offline();
    /// let producer = boot()?;
    /// producer.topic("readings")?.try_send(Record::new("21.5"))?;
    /// simulation.block_on(producer.sync(Duration::from_secs(5)))?;
    /// simulation.cut_power();
    ///
    /// simulation.go_online();
    /// simulation.block_on(boot()?.flush(Duration::from_secs(30)))?;
    /// assert_eq!(cluster.values("readings"), ["21.5"]);
    /// # Ok::<(), batchling::Error>(())
    /// ```
    impl Simulation {
        /// Cuts the power if it is on, turns it on again, and starts a producer with a spool on `storage`.
        ///
        /// Fails as [`Runner::spool`](batchling::Runner::spool) does, or with [`Error::Closed`] if the power is cut
        /// before the spool is open.
        pub fn boot(
            &self,
            config: Config,
            capacity: Capacity,
            storage: impl Storage + 'static,
        ) -> Result<Producer, Error> {
            let platform = Arc::new(self.power_on());
            let (producer, mut runner) = batchling::with_heap::<CriticalSectionRawMutex>(config, capacity, platform)?;
            let spool = self.block_on(self.while_powered(runner.spool(storage))).ok_or(Error::Closed)??;
            let transport = self.transport();
            self.spawn_powered(async move { _ = join(spool.run(), runner.run_with(|| transport.clone())).await });
            Ok(producer)
        }

        /// Cuts the power if it is on, and turns it on again. Gives a machine whose monotonic clock starts now.
        pub fn power_on(&self) -> impl Platform + use<> {
            self.cut_power();
            let now = {
                let world = &mut *self.world();
                world.power.turn_on();
                #[cfg(feature = "embassy-time")]
                world.time.embassy.restart(world.time.now);
                world.time.now
            };
            self.platform_since(now)
        }

        /// Cuts the power now. The device's tasks are dropped, and a disk loses any part of what is not synced.
        pub fn cut_power(&self) {
            self.world().power.cut();
            self.advance(std::time::Duration::ZERO);
        }

        /// Has the power cut in the middle of a write, an erase or a sync, after so many more have finished.
        pub fn cut_power_after(&self, operations: u64) {
            self.world().power.cut_after(operations);
        }

        /// Whether the power is on.
        pub fn has_power(&self) -> bool {
            self.world().power.is_on()
        }

        /// How many writes, erases and syncs the media have begun.
        pub fn storage_operations(&self) -> u64 {
            self.world().power.operations
        }

        /// Adds a task that is dropped when the power is cut.
        pub fn spawn_powered(&self, task: impl Future<Output = ()> + 'static) {
            let task = self.while_powered(task);
            self.spawn(async move { _ = task.await });
        }

        /// Gives the output of `future`, or drops it and gives `None` when the power is cut.
        pub fn while_powered<F: Future>(&self, future: F) -> impl Future<Output = Option<F::Output>> + use<F> {
            let (world, cuts) = (Arc::clone(&self.world), self.world().power.cuts);
            async move {
                let mut future = pin!(future);
                poll_fn(|context| {
                    let is_powered = lock(&world).power.watch(cuts, context.waker());
                    if is_powered { future.as_mut().poll(context).map(Some) } else { Poll::Ready(None) }
                })
                .await
            }
        }
    }
}
