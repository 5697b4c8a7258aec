//! Counts instructions. QEMU gives each 256 ns, and SysTick ticks every 80 ns.

use core::sync::atomic::{AtomicU32, Ordering::Relaxed};

use cortex_m::peripheral::{SYST, syst::SystClkSource};

const TICK_MASK: u32 = 0xff_ffff;

static STARTED: AtomicU32 = AtomicU32::new(0);
static TOTAL: AtomicU32 = AtomicU32::new(0);
static LONGEST_LOCK: AtomicU32 = AtomicU32::new(0);

pub fn set_up(mut systick: SYST) {
    systick.set_clock_source(SystClkSource::Core);
    systick.set_reload(TICK_MASK);
    systick.clear_current();
    systick.enable_counter();
}

fn ticks_since(start: u32) -> u32 {
    start.wrapping_sub(SYST::get_current()) & TICK_MASK
}

fn instructions(ticks: &AtomicU32) -> u32 {
    (ticks.swap(0, Relaxed) * 5 + 8) / 16
}

pub fn start() {
    STARTED.store(SYST::get_current(), Relaxed);
}

pub fn stop() {
    TOTAL.store(ticks_since(STARTED.load(Relaxed)) + TOTAL.load(Relaxed), Relaxed);
}

/// The instructions between starts and stops, since this was last called.
pub fn take_total() -> u32 {
    instructions(&TOTAL)
}

/// The instructions of the longest critical section, since this was last called.
pub fn take_longest_lock() -> u32 {
    instructions(&LONGEST_LOCK)
}

struct TimedSection;
critical_section::set_impl!(TimedSection);

// SAFETY: this firmware has one thread and enables no interrupt.
unsafe impl critical_section::Impl for TimedSection {
    unsafe fn acquire() -> u32 {
        SYST::get_current()
    }

    unsafe fn release(start: u32) {
        LONGEST_LOCK.store(ticks_since(start).max(LONGEST_LOCK.load(Relaxed)), Relaxed);
    }
}
