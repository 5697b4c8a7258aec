//! What every part of the protocol needs in a turn.

use crate::Instant;
use crate::amqp::shared::Shared;
use crate::common::ledger::ControlRequests;
use crate::common::storage::Ref;
use crate::common::time::Timer;

pub(super) struct Context {
    pub shared: Ref<Shared>,
    pub timer: Timer,
    /// The application's requests, as they stood when the turn began.
    pub control: ControlRequests,
    /// Something has happened that waiting callers should be woken for.
    pub progress: bool,
    /// This turn has left work for another.
    pub again: bool,
}

impl Context {
    pub fn new(shared: Ref<Shared>) -> Self {
        let timer = Timer::new(Instant::ORIGIN);
        Self { shared, timer, control: ControlRequests::default(), progress: false, again: false }
    }

    pub fn begin_turn(&mut self, now: Instant) {
        self.timer = Timer::new(now);
        self.again = false;
    }

    pub fn is_close_requested(&self) -> bool {
        self.control.close_by.is_some()
    }
}
