//! The producer of a run, on the heap.

use crate::{dice::Dice, interrupted_lock::InterruptedLock, setup::Setup};
use batchling::{Capacity, Config, Lz4, Platform, Producer, Runner, Settled, Transport};
use std::sync::Arc;

/// The group of `tests/run` that replays a seed.
pub const GROUP: &str = "simulation-producer";

/// Whether a topic that has no handle and no records can give up its place.
pub const FORGETS_TOPICS: bool = true;

/// The heap can have any sizes.
pub fn capacity_like(wanted: Capacity, _: &mut Dice) -> Capacity {
    wanted
}

pub fn producer(
    setup: &Setup,
    mut config: Config,
    platform: impl Platform + 'static,
    on_outcome: impl Fn(&Settled<'_>) + Send + Sync + 'static,
) -> (Producer, Runner) {
    if let Some(bytes) = setup.log_search_bytes {
        config = config.log_search_bytes(bytes);
    }
    let parts =
        batchling::with_heap::<InterruptedLock>(config.on_outcome(on_outcome), setup.capacity, Arc::new(platform));
    let (producer, mut runner) = parts.expect("valid settings");
    if setup.lz4 {
        runner.compress_with(Lz4::boxed());
    }
    (producer, runner)
}

/// Runs with as many sockets as are needed.
pub async fn run(runner: &mut Runner, transport: &(impl Transport + Clone)) {
    runner.run_with(|| transport.clone()).await;
}
