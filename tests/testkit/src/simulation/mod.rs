//! A deterministic world for one test: a clock, a network and an executor.

mod clock;
mod conditions;
mod connection;
mod device;
#[cfg(feature = "embassy-time")]
mod embassy_time;
mod executor;
#[cfg(feature = "std")]
mod host;
mod network;
#[cfg(feature = "spool")]
mod power;
mod registry;
mod socket;
mod uplink;

pub use clock::Clock;
pub(crate) use clock::START_UNIX_MS;
pub use network::{Outage, Stats};
#[cfg(feature = "spool")]
pub use power::{Disk, Flash};

use crate::{Server, lock};
use clock::{Time, millis, system_time};
use executor::{Executor, Task};
use network::Network;
use std::{
    fmt,
    future::pending,
    rc::Rc,
    sync::{Arc, Mutex, MutexGuard},
    task::Poll,
    time::{Duration, SystemTime},
};

const BLOCK_ON_LIMIT: Duration = Duration::from_secs(24 * 60 * 60);
const MAX_ROUNDS_WITHOUT_TIME: usize = 1_000_000;

type Shared = Arc<Mutex<World>>;

struct World {
    time: Time,
    network: Network,
    wall_clock_known: bool,
    #[cfg(feature = "spool")]
    power: power::Power,
}

/// A virtual clock, a network that leads to one [`Server`], and a single-threaded executor.
///
/// Nothing runs, and no time passes, except inside [`advance`](Self::advance), [`block_on`](Self::block_on)
/// and [`run_for`](Self::run_for). The same calls always give the same run. It shares nothing with other threads, so
/// tests run in parallel, and dropping it drops its tasks.
pub struct Simulation {
    /// It is dropped first, because a task may read the clock as it ends.
    executor: Rc<Executor>,
    world: Shared,
}

impl Simulation {
    /// Makes a simulation whose network leads to `server`, usually a [`Cluster`](crate::Cluster).
    pub fn new(server: &(impl Server + Clone)) -> Self {
        Self::with_seed(server, 0)
    }

    /// Like [`new`](Self::new), with another seed for the devices' entropy and for short transfers.
    pub fn with_seed(server: &(impl Server + Clone), seed: u64) -> Self {
        let world = World {
            time: Time::default(),
            network: Network::new(Box::new(server.clone()), seed),
            wall_clock_known: true,
            #[cfg(feature = "spool")]
            power: Default::default(),
        };
        let simulation = Self { world: Arc::new(Mutex::new(world)), executor: Rc::default() };
        registry::enter(&simulation);
        simulation
    }

    /// Adds a task, such as firmware logic or a runner.
    pub fn spawn(&self, task: impl Future<Output = ()> + 'static) {
        self.executor.spawn(task);
    }

    /// Runs the tasks and the network while this much virtual time passes.
    pub fn advance(&self, duration: Duration) {
        self.run_for(duration, pending::<()>());
    }

    /// Runs the simulation until `future` is ready. Panics if that takes over a day of virtual time.
    #[track_caller]
    pub fn block_on<T>(&self, future: impl Future<Output = T>) -> T {
        self.run_for(BLOCK_ON_LIMIT, future).expect("the future was still waiting after a simulated day")
    }

    /// Runs the simulation until `future` is ready, or drops it and gives `None` once `limit` has passed.
    ///
    /// Panics if tasks keep waking each other without waiting for time to pass.
    pub fn run_for<T>(&self, limit: Duration, future: impl Future<Output = T>) -> Option<T> {
        registry::enter(self);
        let end = self.world().time.now + millis(limit);
        let mut main = Task::new(future);
        let mut rounds = 0;
        loop {
            if let Poll::Ready(output) = main.poll_if_woken() {
                return Some(output);
            }
            let polls = self.executor.poll_woken();

            let World { time, network, .. } = &mut *self.world();
            network.stats.polls += polls;
            time.fire_timers();
            if network.exchange(time.now) || main.is_woken() || self.executor.has_woken() {
                rounds += 1;
                assert!(rounds < MAX_ROUNDS_WITHOUT_TIME, "a task is in a busy loop");
            } else if time.now < end {
                let events = [time.next_timer(), network.next_event()];
                time.now = events.into_iter().flatten().fold(end, u64::min);
                rounds = 0;
            } else {
                return None;
            }
        }
    }

    /// The clock, for tasks to sleep on.
    pub fn clock(&self) -> Clock {
        Clock(Arc::clone(&self.world))
    }

    /// The virtual time since the simulation began.
    pub fn elapsed(&self) -> Duration {
        self.clock().elapsed()
    }

    /// The true time, which the server goes by.
    pub fn now(&self) -> SystemTime {
        system_time(self.world().time.now)
    }

    /// What the clients have done so far.
    pub fn stats(&self) -> Stats {
        let world = self.world();
        Stats { pending_timers: world.time.pending_timers(), ..world.network.stats }
    }

    fn world(&self) -> MutexGuard<'_, World> {
        lock(&self.world)
    }
}

impl fmt::Debug for Simulation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Simulation").field("elapsed", &self.elapsed()).field("stats", &self.stats()).finish()
    }
}
