//! How a runner follows the application's calls of `suspend`, `resume` and `close`.

use core::mem;
use core::task::Waker;

use crate::common::ledger::{Access, ControlRequests, Status, WakeReasons};
use crate::common::link::Rest;
use crate::common::time::Timer;
use crate::{Instant, LinkState, Trouble};

#[derive(Clone, Copy, PartialEq, Eq)]
enum RunState {
    Running,
    /// Every link is closed. The records that are left have yet to be failed.
    Closing,
    Closed,
}

pub(crate) struct Lifecycle {
    state: RunState,
    /// How many calls of `resume` the runner has acted on. The count wraps.
    resumes: u8,
}

impl Lifecycle {
    pub const RUNNING: Self = Self { state: RunState::Running, resumes: 0 };

    /// Whether the runner must now fail the records that are left, and then call [`Self::finish`].
    pub fn is_closing(&self) -> bool {
        self.state == RunState::Closing
    }

    pub fn is_closed(&self) -> bool {
        self.state == RunState::Closed
    }

    /// Whether `resume` has been called since the last time that this was asked.
    pub fn take_resume(&mut self, control: &ControlRequests) -> bool {
        mem::replace(&mut self.resumes, control.resumes) != control.resumes
    }

    /// The state to report while a suspension or a close is ending the links. Once a close has ended every link,
    /// the runner [is closing](Self::is_closing).
    pub fn wind_down(&mut self, links: LinkState, is_close: bool) -> LinkState {
        match links {
            LinkState::Idle | LinkState::Down if is_close => self.state = RunState::Closing,
            LinkState::Idle | LinkState::Down => return LinkState::Suspended,
            _ => {}
        }
        links
    }

    /// Starts to close at once, whether or not `close` has been called. Every link must be closed already.
    pub fn close_now(&mut self, access: &impl Access) {
        access.ledger(|ledger| _ = ledger.control.close_by.get_or_insert(Instant::ORIGIN));
        if self.state == RunState::Running {
            self.state = RunState::Closing;
        }
    }

    /// Notes that every record has its outcome. Gives the state to report.
    pub fn finish(&mut self) -> LinkState {
        self.state = RunState::Closed;
        LinkState::Closed
    }

    pub fn reopen(&mut self) {
        self.state = RunState::Running;
    }

    /// What to tell the ledger at the end of a turn.
    pub fn status(&self, link: LinkState, trouble: Option<Trouble>, trouble_until: Instant) -> Status {
        Status { link, resumes: self.resumes, trouble, trouble_until }
    }

    /// Says whether the runner may sleep. If it may, callers will wake it for calls and for `reasons`.
    pub fn rest(
        &self,
        has_work: bool,
        access: &impl Access,
        reasons: WakeReasons,
        waker: &Waker,
        timer: &mut Timer,
    ) -> Rest {
        match self.state {
            RunState::Closed => Rest::Finished,
            RunState::Running if !has_work && access.listen(reasons, waker, timer) => Rest::Idle,
            _ => Rest::Busy,
        }
    }
}
