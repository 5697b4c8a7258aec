//! What every part of a runner needs in a turn: the time, the settings and random numbers.

use crate::common::backoff::Random;
use crate::common::ledger::Progress;
use crate::common::linked;
use crate::common::storage::Ref;
use crate::common::time::Timer;
use crate::kafka::config::ActiveConfig;
use crate::{Config, Instant, Timestamp};

#[repr(C)]
pub(crate) struct Context {
    pub timer: Timer,
    /// This turn has left work, so the runner must take another before it sleeps.
    pub needs_turn: bool,
    /// What this turn has done that waiting callers may be waiting for.
    progress: Progress,
    pub config: ActiveConfig,
    pub random: Random,
    /// The wall time at the monotonic clock's origin, once the wall clock is known.
    pub wall_origin: Option<Timestamp>,
}

impl Context {
    pub fn new(config: Ref<Config>, entropy: u32) -> Self {
        Self {
            timer: Timer::new(Instant::ORIGIN),
            needs_turn: false,
            progress: Progress::NONE,
            config: ActiveConfig::new(config),
            random: Random::new(entropy),
            wall_origin: None,
        }
    }

    pub fn begin_turn(&mut self, now: Instant) {
        self.timer = Timer::new(now);
        self.needs_turn = false;
        self.progress = Progress::NONE;
    }

    /// Has waiting callers woken at the end of the turn, if there `is_progress`.
    #[inline(always)]
    pub fn note_progress(&mut self, is_progress: bool) {
        self.note(Progress::NEWS.when(is_progress));
    }

    /// As [`Self::note_progress`], for any kind.
    #[inline(always)]
    pub fn note(&mut self, progress: Progress) {
        // A send with no time limit is woken by its turn in the queue for room, and never by progress.
        self.progress |= progress.when(linked::TIMED_WAITS.is_linked());
    }

    pub fn progress(&self) -> Progress {
        self.progress
    }

    /// Counts one more of a request's `attempts`, and gives the time at which the next may be made.
    pub fn retry_at(&mut self, attempts: &mut u16) -> Instant {
        self.timer.after(self.config.retry_backoff.after(attempts, &mut self.random))
    }

    /// The wall time of this turn, in milliseconds since the Unix epoch.
    pub fn wall_time(&self) -> Option<i64> {
        self.wall_origin.map(|Timestamp(origin)| origin + self.timer.now.as_millis() as i64)
    }
}
