//! The simulations of this thread, for code that is not handed one: a time driver, and calls that block.

use super::{Simulation, World, executor::Executor};
use std::{
    cell::RefCell,
    rc::{self, Rc},
    sync::{Arc, Mutex, Weak},
};

/// It keeps its simulation's address from being used again, but does not keep the simulation.
struct Entry {
    world: Weak<Mutex<World>>,
    executor: rc::Weak<Executor>,
}

thread_local! {
    /// The one that was made or run last comes last.
    static SIMULATIONS: RefCell<Vec<Entry>> = const { RefCell::new(Vec::new()) };
}

/// Makes `simulation` the thread's current one.
pub(super) fn enter(simulation: &Simulation) {
    let entry = Entry { world: Arc::downgrade(&simulation.world), executor: Rc::downgrade(&simulation.executor) };
    SIMULATIONS.with_borrow_mut(|entries| {
        // A client in static memory keeps its world for ever, so only the executor shows that a simulation is gone.
        entries.retain(|other| other.executor.strong_count() > 0 && !other.world.ptr_eq(&entry.world));
        entries.push(entry);
    });
}

/// The world of the current simulation. While that is being dropped, its tasks may still read its clock.
#[cfg(feature = "embassy-time")]
pub(super) fn current_world() -> Option<super::Shared> {
    SIMULATIONS.with_borrow(|entries| {
        let live = entries.iter().rev().find(|entry| entry.executor.strong_count() > 0);
        live.or(entries.last())?.world.upgrade()
    })
}

/// The simulation whose world is at this `address`, unless it has been dropped.
#[cfg(feature = "std")]
pub(super) fn find(address: usize) -> Option<Simulation> {
    let find = |entries: &RefCell<Vec<Entry>>| {
        let entries = entries.borrow();
        let entry = entries.iter().find(|entry| entry.world.as_ptr().addr() == address)?;
        Some(Simulation { world: entry.world.upgrade()?, executor: entry.executor.upgrade()? })
    };
    SIMULATIONS.try_with(find).ok()?
}
