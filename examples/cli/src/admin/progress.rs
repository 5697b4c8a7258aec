//! The progress of a long chore, on standard error.

use std::io::{self, IsTerminal};
use std::time::{Duration, Instant};

use crate::console::{say, show_progress};

/// A file or a pipe gets a line this often.
const LOG_INTERVAL: Duration = Duration::from_secs(5);

/// A terminal shows one line, which goes when this is dropped.
pub struct Progress {
    logged_at: Instant,
}

impl Progress {
    pub fn start() -> Self {
        Self { logged_at: Instant::now() }
    }

    pub fn show(&mut self, line: &str) {
        if io::stderr().is_terminal() {
            show_progress(line);
        } else if self.logged_at.elapsed() >= LOG_INTERVAL {
            self.logged_at = Instant::now();
            say(line);
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        show_progress("");
    }
}
