//! embassy-time's driver, on a SysTick interrupt every millisecond.

use core::cell::RefCell;
use core::task::Waker;

use cortex_m::peripheral::syst::SystClkSource;
use critical_section::Mutex;
use embassy_time_driver::{Driver, TICK_HZ, time_driver_impl};
use embassy_time_queue_utils::Queue;

use crate::chip;

struct Clock(Mutex<RefCell<(u64, Queue)>>);

time_driver_impl!(static CLOCK: Clock = Clock(Mutex::new(RefCell::new((0, Queue::new())))));

defmt::timestamp!("{=u64:ms}", CLOCK.now());

pub(crate) fn start() {
    let mut systick = defmt::unwrap!(cortex_m::Peripherals::take()).SYST;
    systick.set_clock_source(SystClkSource::Core);
    systick.set_reload(chip::CLOCK_HZ / TICK_HZ as u32 - 1);
    systick.clear_current();
    systick.enable_interrupt();
    systick.enable_counter();
}

impl Driver for Clock {
    fn now(&self) -> u64 {
        critical_section::with(|section| self.0.borrow_ref(section).0)
    }

    fn schedule_wake(&self, at: u64, waker: &Waker) {
        critical_section::with(|section| {
            let (now, sleepers) = &mut *self.0.borrow_ref_mut(section);
            sleepers.schedule_wake(at, waker);
            sleepers.next_expiration(*now);
        });
    }
}

#[cortex_m_rt::exception]
fn SysTick() {
    critical_section::with(|section| {
        let (now, sleepers) = &mut *CLOCK.0.borrow_ref_mut(section);
        *now += 1;
        sleepers.next_expiration(*now);
    });
}
