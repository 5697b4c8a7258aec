//! The nRF51822 of the BBC micro:bit: its UART and two timers.

use core::cell::Cell;

use cortex_m::peripheral::NVIC;
pub use cortex_m_rt::entry;
use critical_section::{CriticalSection, Mutex};

/// The core's clock.
pub const CLOCK_HZ: u32 = 16_000_000;
/// The bits in an interrupt's priority.
pub const NVIC_PRIO_BITS: u8 = 2;

/// The interrupts in use.
#[derive(Clone, Copy)]
pub enum Interrupt {
    /// A byte has come.
    UART0 = 2,
    /// The clock's alarm. It only ends a sleep, and has no handler.
    TIMER0 = 8,
    /// See [`start_timer`].
    TIMER1 = 9,
    /// For software.
    SWI0 = 20,
    /// For software.
    SWI1 = 21,
}

pub use Interrupt as interrupt;

// SAFETY: each variant's value is the number of that interrupt on the chip.
unsafe impl cortex_m::interrupt::InterruptNumber for Interrupt {
    fn number(self) -> u16 {
        self as u16
    }
}

unsafe extern "C" {
    fn TIMER1();
    fn SWI0();
    fn SWI1();
}

#[unsafe(link_section = ".vector_table.interrupts")]
#[unsafe(no_mangle)]
static __INTERRUPTS: [Option<unsafe extern "C" fn()>; 32] = {
    let mut handlers: [Option<unsafe extern "C" fn()>; _] = [None; _];
    handlers[Interrupt::UART0 as usize] = Some(crate::serial::on_interrupt);
    handlers[Interrupt::TIMER1 as usize] = Some(TIMER1);
    handlers[Interrupt::SWI0 as usize] = Some(SWI0);
    handlers[Interrupt::SWI1 as usize] = Some(SWI1);
    handlers
};

#[cortex_m_rt::exception]
unsafe fn HardFault(frame: &cortex_m_rt::ExceptionFrame) -> ! {
    defmt::panic!("hard fault at {=u32:#x}", frame.pc())
}

const UART: usize = 0x4000_2000;
const CLOCK: usize = 0x4000_8000;
const TIMER: usize = 0x4000_9000;

// The registers of every peripheral.
const START: usize = 0x000;
const SHORTCUTS: usize = 0x200;
const ENABLE_INTERRUPTS: usize = 0x304;
const DISABLE_INTERRUPTS: usize = 0x308;

// The UART's.
const START_TRANSMITTER: usize = 0x008;
const HAS_RECEIVED: usize = 0x108;
const HAS_TRANSMITTED: usize = 0x11c;
const ENABLE: usize = 0x500;
const RECEIVED: usize = 0x518;
const TRANSMIT: usize = 0x51c;
const ON_RECEIVE: u32 = 1 << 2;

// A timer's. It counts microseconds.
const CAPTURE: usize = 0x044;
const HAS_MATCHED: usize = 0x140;
const WIDTH: usize = 0x508;
const COMPARE: usize = 0x540;
const CAPTURED: usize = 0x544;
const ON_MATCH: u32 = 1 << 16;

fn read(register: usize) -> u32 {
    // SAFETY: this module passes only the addresses of the chip's registers.
    unsafe { (register as *const u32).read_volatile() }
}

fn write(register: usize, value: u32) {
    // SAFETY: as for `read`.
    unsafe { (register as *mut u32).write_volatile(value) }
}

pub(crate) fn start_peripherals() {
    let (enabled, all_32_bits) = (4, 3);
    write(UART + ENABLE, enabled);
    write(UART + START, 1);
    write(UART + START_TRANSMITTER, 1);
    write(CLOCK + WIDTH, all_32_bits);
    start_counting(CLOCK);
    // SAFETY: no critical section here rests on masking this one interrupt.
    unsafe { NVIC::unmask(Interrupt::UART0) }
}

fn start_counting(timer: usize) {
    let (prescaler, one_megahertz) = (0x510, 4);
    write(timer + prescaler, one_megahertz);
    write(timer + ENABLE_INTERRUPTS, ON_MATCH);
    write(timer + START, 1);
}

pub(crate) fn listen(is_on: bool) {
    write(UART + if is_on { ENABLE_INTERRUPTS } else { DISABLE_INTERRUPTS }, ON_RECEIVE);
}

pub(crate) fn has_input() -> bool {
    read(UART + HAS_RECEIVED) != 0
}

pub(crate) fn receive() -> u8 {
    write(UART + HAS_RECEIVED, 0);
    read(UART + RECEIVED) as u8
}

pub(crate) fn transmit(byte: u8) {
    write(UART + HAS_TRANSMITTED, 0);
    write(UART + TRANSMIT, byte.into());
    while read(UART + HAS_TRANSMITTED) == 0 {}
}

/// The clock's counter wraps after 71 minutes, so this must be called more often than that.
fn micros(section: CriticalSection<'_>) -> u64 {
    static LAST: Mutex<Cell<u64>> = Mutex::new(Cell::new(0));
    let last = LAST.borrow(section);
    write(CLOCK + CAPTURE, 1);
    last.update(|last| last + u64::from(read(CLOCK + CAPTURED).wrapping_sub(last as u32)));
    last.get()
}

/// Milliseconds since the start.
pub fn millis() -> u64 {
    critical_section::with(micros) / 1000
}

/// Sleeps until that time, or an interrupt. The interrupt's handler runs once the critical section ends.
pub fn sleep_until(section: CriticalSection<'_>, millis: u64) {
    let due = millis.saturating_mul(1000).min(micros(section) + (1 << 31));
    write(CLOCK + COMPARE, due as u32);
    write(CLOCK + HAS_MATCHED, 0);
    NVIC::unpend(Interrupt::TIMER0);
    if micros(section) < due {
        // SAFETY: it is masked again before the critical section ends.
        unsafe { NVIC::unmask(Interrupt::TIMER0) };
        cortex_m::asm::wfi();
        NVIC::mask(Interrupt::TIMER0);
    }
}

/// Raises `TIMER1` at this rate, which is at least 16 Hz. Its handler calls [`clear_timer`].
pub fn start_timer(hertz: u32) {
    let clear_on_match = 1;
    write(TIMER + COMPARE, 1_000_000 / hertz);
    write(TIMER + SHORTCUTS, clear_on_match);
    start_counting(TIMER);
}

/// Tells the timer that its interrupt was handled.
pub fn clear_timer() {
    write(TIMER + HAS_MATCHED, 0);
}
