//! The clock of `embassy-time`.

use core::task::Waker;

use embassy_time_driver::{TICK_HZ, now, schedule_wake};

use crate::{Instant, Platform};

/// The [`Platform`] of a firmware that has an `embassy-time` driver, at any tick rate.
///
/// It has no wall clock: call [`Producer::set_wall_clock`](crate::Producer::set_wall_clock) once the time is known.
#[derive(Clone, Copy, Debug, Default)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct EmbassyTime;

impl Platform for EmbassyTime {
    fn now(&self) -> Instant {
        Instant::from_millis(to_millis::<TICK_HZ>(now()))
    }

    fn wake_at(&self, at: Instant, waker: &Waker) {
        // Embassy cannot cancel a timer, so one that is no longer needed still fires once.
        if let Some(tick) = to_ticks::<TICK_HZ>(at) {
            schedule_wake(tick, waker);
        }
    }
}

/// Milliseconds and ticks in the same time, in lowest terms, so that common rates take one operation or none.
const fn ratio(hertz: u64) -> (u64, u64) {
    let (mut divisor, mut rest) = (hertz, 1000);
    while rest != 0 {
        (divisor, rest) = (rest, divisor % rest);
    }
    (1000 / divisor, hertz / divisor)
}

fn to_millis<const HERTZ: u64>(tick: u64) -> u64 {
    let (millis, ticks) = const { ratio(HERTZ) };
    tick * millis / ticks
}

/// The first tick at which `at` has come, if there is one.
fn to_ticks<const HERTZ: u64>(at: Instant) -> Option<u64> {
    let (millis, ticks) = const { ratio(HERTZ) };
    let scaled = at.as_millis().checked_mul(ticks).filter(|_| at != Instant::NEVER)?;
    Some(scaled.div_ceil(millis))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check<const HERTZ: u64>() {
        for millis in (1..3000).chain([1 << 40]) {
            let tick = to_ticks::<HERTZ>(Instant::from_millis(millis)).unwrap();
            assert!(to_millis::<HERTZ>(tick) >= millis, "{millis} ms at {HERTZ} Hz is early");
            assert!(to_millis::<HERTZ>(tick - 1) < millis, "{millis} ms at {HERTZ} Hz is late");
        }
        assert_eq!(to_millis::<HERTZ>(HERTZ * 86_400), 86_400_000);
        assert_eq!(to_ticks::<HERTZ>(Instant::NEVER), None);
    }

    #[test]
    fn a_timer_fires_on_the_first_tick_of_its_deadline_at_any_rate() {
        check::<100>();
        check::<1000>();
        check::<32_768>();
        check::<1_000_000>();
    }
}
