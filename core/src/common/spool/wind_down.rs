//! What a close or a suspension waits for, once every link is closed.

use core::mem;

use super::{Journal, Spooled};
use crate::Instant;
use crate::common::time::{Span, Timer};

/// How long a close or a suspension waits for a spool's task that does not answer.
const TASK_TIMEOUT: Span = Span::seconds(30);

/// Why every link has been closed.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Ending {
    #[default]
    None,
    Suspending,
    Suspended,
    Closing,
}

#[derive(Default)]
pub(crate) struct WindDown {
    ending: Ending,
    give_up_at: Instant,
}

impl WindDown {
    /// Whether a close or a suspension has closed every link.
    pub fn has_begun(&self) -> bool {
        self.ending != Ending::None
    }

    pub fn is_closing(&self) -> bool {
        self.ending == Ending::Closing
    }

    /// Every link is closed, for a close or else for a suspension. Gives whether that is news. The runner must then
    /// take a turn, to start the last commit, before it asks [`Self::is_done`].
    pub fn begin(&mut self, is_close: bool, timer: &Timer) -> bool {
        let ending = if is_close { Ending::Closing } else { Ending::Suspending };
        let is_new = (is_close || self.ending != Ending::Suspended) && mem::replace(&mut self.ending, ending) != ending;
        if is_new {
            self.give_up_at = timer.after(TASK_TIMEOUT);
        }
        is_new
    }

    /// Whether the spool has written all that it must. If the protocol `has_more` to commit, it has not.
    pub fn is_done(&mut self, has_more: bool, journal: &mut Journal, client: &impl Spooled, timer: &mut Timer) -> bool {
        if self.ending == Ending::Suspended {
            return true;
        }
        let is_close = self.is_closing();
        let is_written = journal.is_state_current() && !has_more || journal.failure().is_some();
        if is_written && is_close {
            journal.stop(client);
        }
        let is_done = is_written && !is_close || journal.is_stopped() || timer.is_past_or_arm(self.give_up_at);
        if is_done && !is_close {
            self.ending = Ending::Suspended;
        }
        is_done
    }

    /// No suspension or close is under way.
    pub fn carry_on(&mut self) {
        self.ending = Ending::None;
    }
}
