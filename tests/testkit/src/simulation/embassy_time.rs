//! The driver of `embassy-time`. A program has only one, so this one serves each thread's current simulation.

use super::{clock::Time, registry};
use crate::lock;
use embassy_time_driver::{Driver, TICK_HZ, time_driver_impl};
use std::task::Waker;

/// A millisecond passes after the clock has been read this often, so that a busy wait such as `block_for` ends.
const READS_IN_A_MILLISECOND: u32 = 1000;

/// What the driver keeps in each simulation.
#[derive(Default)]
pub(super) struct Uptime {
    booted_at: u64,
    /// When the clock was last read, and how often it has been read at that time.
    read_at: u64,
    reads: u32,
}

impl Uptime {
    /// Has the clock count from `now`, as it does when a device boots.
    #[cfg(feature = "spool")]
    pub fn restart(&mut self, now: u64) {
        self.booted_at = now;
    }
}

struct VirtualTime;

time_driver_impl!(static DRIVER: VirtualTime = VirtualTime);

impl Driver for VirtualTime {
    fn now(&self) -> u64 {
        with_time(|time| {
            let (now, embassy) = (&mut time.now, &mut time.embassy);
            embassy.reads = if embassy.read_at == *now { embassy.reads + 1 } else { 0 };
            embassy.read_at = *now;
            *now += u64::from(embassy.reads == READS_IN_A_MILLISECOND);
            (u128::from(*now - embassy.booted_at) * u128::from(TICK_HZ) / 1000) as u64
        })
    }

    fn schedule_wake(&self, at: u64, waker: &Waker) {
        // Embassy says "never" with the last tick.
        if at != u64::MAX
            && let Ok(millis) = u64::try_from((u128::from(at) * 1000).div_ceil(TICK_HZ.into()))
        {
            with_time(|time| time.wake_once(millis.saturating_add(time.embassy.booted_at), waker));
        }
    }
}

fn with_time<R>(work: impl FnOnce(&mut Time) -> R) -> R {
    let world = registry::current_world().expect("embassy-time needs a Simulation on this thread; make one first");
    work(&mut lock(&world).time)
}
