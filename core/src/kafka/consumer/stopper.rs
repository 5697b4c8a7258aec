//! Ending a consumer's records from elsewhere.

use core::fmt;

use super::subscription_state::SharedState;
use crate::Producer;
use crate::common::ledger::Access;

/// Ends a consumer's records, or a listener's run, from elsewhere. A record that is being worked on is not disturbed.
#[derive(Clone)]
pub struct Stopper {
    pub(super) producer: Producer,
    pub(super) shared: SharedState,
}

impl Stopper {
    /// Has [`Consumer::next`](super::Consumer::next) give `None` from now on. The consumer can still commit, and should then be closed.
    pub fn stop(&self) {
        self.shared.lock(|state| state.stopped = true);
        self.producer.shared.wake_runner_for_waiters();
    }
}

impl fmt::Debug for Stopper {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Stopper").finish_non_exhaustive()
    }
}
