//! Logs the start and the end of an outage, rather than every attempt in between.

use crate::common::linked::HAS_LOGS;
use crate::common::logging::emit;
use crate::common::time::Span;
use crate::{Cause, Instant};

/// An outage with more causes than this logs only the first ones. A build without logs remembers none.
const CAUSES: usize = if HAS_LOGS { 4 } else { 0 };

/// Which troubles of the present outage have been logged.
#[derive(Default)]
pub(crate) struct OutageLog {
    /// Each cause, with a number that tells the topics apart.
    logged: heapless::Vec<(Cause, u16), CAUSES, u8>,
}

impl OutageLog {
    /// Whether `cause` should be logged: this outage has not done so for the same `subject`.
    pub fn should_log(&mut self, cause: Cause, subject: u16) -> bool {
        HAS_LOGS && !self.logged.contains(&(cause, subject)) && self.logged.push((cause, subject)).is_ok()
    }

    /// Logs that the outage is over, if there was one.
    pub fn end(&mut self) {
        if HAS_LOGS && let Some(&(cause, _)) = self.logged.last() {
            emit!(info, "the trouble is over: {}", cause);
            self.logged.clear();
        }
    }
}

/// Failures of one topic with one cause are logged at most this often.
const FAILURE_INTERVAL: Span = Span::seconds(10);

/// Keeps a stream of failed records from flooding the log.
#[derive(Default)]
pub(crate) struct FailureLog {
    /// The cause and the topic that were last logged, and until when more of the same are not.
    last: [Option<(Cause, u16, Instant)>; HAS_LOGS as usize],
}

impl FailureLog {
    /// Whether a failure should be logged.
    pub fn is_due(&mut self, cause: Cause, topic: u16, now: Instant) -> bool {
        let Some(last) = self.last.first_mut() else { return false };
        let is_due = last.is_none_or(|(logged, of, until)| (logged, of) != (cause, topic) || until <= now);
        if is_due {
            *last = Some((cause, topic, now + FAILURE_INTERVAL));
        }
        is_due
    }
}
