//! A device that loses power, and the media that it keeps its spool on.

mod disk;
mod flash;
mod supply;

pub use disk::Disk;
pub use flash::Flash;
pub(super) use supply::Power;

use super::Simulation;
use crate::lock;
use batchling::{Capacity, Config, Error, Platform, Producer, spool::Storage};
use embassy_futures::join::join;
use embassy_sync::blocking_mutex::raw::CriticalSectionRawMutex;
use std::{future::poll_fn, pin::pin, sync::Arc, task::Poll};

/// Power. The simulation has one supply, which feeds its [`Flash`] and [`Disk`] and the device that was booted last.
///
/// ```
/// # use batchling::{Config, Memory, Record};
/// # use batchling_testkit::{Cluster, Flash, Simulation};
/// # use std::time::Duration;
/// let cluster = Cluster::new(1).with_topic("readings", 1);
/// let simulation = Simulation::new(&cluster);
/// let flash = Flash::<8>::new(&simulation, 64 * 1024);
/// let boot = || simulation.boot(Config::new(Cluster::BOOTSTRAP), Memory::<16, 8>::CAPACITY, flash.storage());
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
    pub fn boot(&self, config: Config, capacity: Capacity, storage: impl Storage + 'static) -> Result<Producer, Error> {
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
