//! Logs the start and the end of an outage, rather than every attempt in between.

use crate::Cause;
use crate::logging::emit;

/// An outage with more causes than this logs only the first ones. A build without logs remembers none.
const CAUSES: usize = if cfg!(logs) { 4 } else { 0 };

/// Which troubles of the present outage have been logged.
#[derive(Default)]
pub(crate) struct OutageLog {
    /// Each cause, with a number that tells the topics apart.
    logged: heapless::Vec<(Cause, u16), CAUSES, u8>,
}

impl OutageLog {
    /// Whether `cause` should be logged: this outage has not done so for the same `subject`.
    pub fn is_news(&mut self, cause: Cause, subject: u16) -> bool {
        cfg!(logs) && !self.logged.contains(&(cause, subject)) && self.logged.push((cause, subject)).is_ok()
    }

    /// Logs that the outage is over, if there was one.
    pub fn end(&mut self) {
        if cfg!(logs)
            && let Some(&(cause, _)) = self.logged.last()
        {
            emit!(info, "the trouble is over: {}", cause);
            self.logged.clear();
        }
    }
}
