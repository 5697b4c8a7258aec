//! The producer of a run, in static memory, from a core that is built without `alloc`.
//!
//! Each run leaks its memory, which is about 20 kB on average.

use crate::{dice::Dice, interrupts, setup::Setup};
use batchling::{Capacity, Config, Instant, Lz4, Memory, Platform, Producer, Runner, Settled, Timestamp, Transport};
use std::{cell::RefCell, rc::Rc, task::Waker};

/// The group of `tests/run` that replays a seed.
pub const GROUP: &str = "simulation-static";

/// Static memory keeps every topic that it is given.
pub const FORGETS_TOPICS: bool = false;

// Cargo turns `alloc` on if any package of the build asks for it. The core's `with_heap` would then hide this one, and
// the build would fail.
const _: () = {
    const fn with_heap() {}
    {
        #[allow(unused_imports, reason = "it imports nothing unless the core has a heap")]
        use batchling::*;
        with_heap()
    }
};

/// One type of `Memory`.
struct Shape {
    capacity: Capacity,
    start: fn(Config) -> (Producer, Runner),
}

macro_rules! shapes {
    ($($Memory:ty),* $(,)?) => {
        [$(Shape {
            capacity: <$Memory>::CAPACITY,
            start: |config| {
                let memory = Box::leak(Box::new(<$Memory>::new()));
                batchling::new(config, memory, &CurrentPlatform).expect("valid settings")
            },
        }),*]
    };
}

// The sizes are pages, partitions, topics, brokers, waits, sockets, buffer and name.
const SHAPES: &[Shape] = &shapes![
    Memory<3, 8, 1, 1, 6, 1, 128, 32>,
    Memory<4, 24, 3, 2, 6, 1, 256, 32>,
    Memory<6, 16, 2, 3, 8, 2, 128, 32>,
    Memory<8, 24, 3, 1, 6, 3, 512, 32>,
    Memory<10, 1, 1, 2, 6, 1, 256, 32>,
    Memory<12, 2, 3, 3, 8, 1, 128, 32>,
    Memory<16, 8, 1, 3, 6, 1, 128, 32>,
    Memory<16, 24, 3, 3, 16, 1, 512, 32>,
    Memory<24, 4, 3, 3, 8, 2, 512, 32>,
    Memory<32, 16, 2, 2, 8, 2, 1024, 32>,
    Memory<64, 8, 1, 8, 64, 3, 2048, 32>,
    Memory<80, 24, 3, 8, 32, 3, 256, 32>,
    Memory<5000, 24, 3, 3, 16, 3, 2048, 32>,
];

/// A pool of this many bytes can fill the largest requests.
const BULK_POOL: usize = 1 << 20;

/// The sizes of a memory that has the `wanted` topics, and a pool that is as large only if that is wanted too.
pub fn capacity_like(wanted: Capacity, dice: &mut Dice) -> Capacity {
    let is_bulk = |capacity: &Capacity| capacity.pages * capacity.page_size >= BULK_POOL;
    let fits = |capacity: &Capacity| capacity.topics >= wanted.topics && is_bulk(capacity) == is_bulk(&wanted);
    dice.pick(&Vec::from_iter(SHAPES.iter().map(|shape| shape.capacity).filter(fits)))
}

pub fn producer(
    setup: &Setup,
    config: Config,
    platform: impl Platform + 'static,
    on_outcome: impl Fn(&Settled<'_>) + Send + Sync + 'static,
) -> (Producer, Runner) {
    drop(CURRENT.take());
    CURRENT.set(Some(Rc::new(Current { platform: Box::new(platform), on_outcome: Box::new(on_outcome) })));
    let config = config.on_outcome_static(&|settled| current().iter().for_each(|run| (run.on_outcome)(settled)));
    let shape = SHAPES.iter().find(|shape| shape.capacity == setup.capacity).expect("one of the shapes");
    let (producer, mut runner) = (shape.start)(config);
    if setup.lz4 {
        runner.compress_lz4(Box::leak(Box::new(Lz4::<512>::new())));
    }
    (producer, runner)
}

/// Runs on one socket.
pub async fn run(runner: &mut Runner, transport: &(impl Transport + Clone)) {
    runner.run(transport.clone()).await;
}

/// What the producer of this run calls. Leaking these too would keep each run's whole cluster.
struct Current {
    platform: Box<dyn Platform>,
    on_outcome: Box<dyn Fn(&Settled<'_>)>,
}

thread_local! {
    static CURRENT: RefCell<Option<Rc<Current>>> = const { RefCell::new(None) };
}

/// There is none while what is left of the last run is dropped.
fn current() -> Option<Rc<Current>> {
    CURRENT.try_with(|current| current.borrow().clone()).ok().flatten()
}

struct CurrentPlatform;

impl Platform for CurrentPlatform {
    fn now(&self) -> Instant {
        current().map(|run| run.platform.now()).unwrap_or_default()
    }

    fn wake_at(&self, at: Instant, waker: &Waker) {
        if let Some(run) = current() {
            run.platform.wake_at(at, waker);
        }
    }

    fn wall_clock(&self) -> Option<Timestamp> {
        current()?.platform.wall_clock()
    }

    fn entropy(&self) -> u32 {
        current().map_or(0, |run| run.platform.entropy())
    }
}

/// The lock that firmware has, after which a pending interrupt runs.
struct CriticalSection;
critical_section::set_impl!(CriticalSection);

// SAFETY: a run keeps to one thread, so there is nothing to hold off.
unsafe impl critical_section::Impl for CriticalSection {
    unsafe fn acquire() {}

    unsafe fn release((): ()) {
        interrupts::run_pending();
    }
}
