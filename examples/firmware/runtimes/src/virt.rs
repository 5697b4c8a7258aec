//! QEMU's `virt` machine for RISC-V: its 16550 UART, its interrupt controller and its machine timer.

use critical_section::CriticalSection;
use riscv::interrupt::Interrupt;
use riscv::register::mie;
pub use riscv_rt::entry;

const DATA: *mut u8 = 0x1000_0000 as _;
const INTERRUPT_ENABLE: *mut u8 = 0x1000_0001 as _;
const LINE_STATUS: *mut u8 = 0x1000_0005 as _;
const HAS_RECEIVED: u8 = 1;
const HAS_ROOM: u8 = 1 << 5;

const UART_INTERRUPT: usize = 10;
const UART_PRIORITY: *mut u32 = (0x0c00_0000 + 4 * UART_INTERRUPT) as _;
const ENABLED_INTERRUPTS: *mut u32 = 0x0c00_2000 as _;
const CLAIM: *mut u32 = 0x0c20_0004 as _;

const ALARM: *mut u32 = 0x0200_4000 as _;
const TIME: *mut u32 = 0x0200_bff8 as _;
const TICKS_PER_MILLISECOND: u64 = 10_000;

fn read<T>(register: *mut T) -> T {
    // SAFETY: this module passes only the addresses of the machine's registers.
    unsafe { register.read_volatile() }
}

fn write<T>(register: *mut T, value: T) {
    // SAFETY: as for `read`.
    unsafe { register.write_volatile(value) }
}

pub(crate) fn start_peripherals() {
    write(UART_PRIORITY, 1);
    write(ENABLED_INTERRUPTS, 1 << UART_INTERRUPT);
    // SAFETY: this is the start, so no critical section is open.
    unsafe {
        mie::set_mext();
        riscv::interrupt::enable();
    }
}

#[riscv_rt::core_interrupt(Interrupt::MachineExternal)]
fn on_interrupt() {
    let source = read(CLAIM);
    crate::serial::on_interrupt();
    write(CLAIM, source);
}

#[unsafe(export_name = "ExceptionHandler")]
extern "C" fn on_exception() -> ! {
    defmt::panic!("exception {} at {:#x}", riscv::register::mcause::read().bits(), riscv::register::mepc::read())
}

pub(crate) fn listen(is_on: bool) {
    write(INTERRUPT_ENABLE, is_on.into());
}

pub(crate) fn has_input() -> bool {
    read(LINE_STATUS) & HAS_RECEIVED != 0
}

pub(crate) fn receive() -> u8 {
    read(DATA)
}

pub(crate) fn transmit(byte: u8) {
    while read(LINE_STATUS) & HAS_ROOM == 0 {}
    write(DATA, byte);
}

/// Milliseconds since the start.
pub fn millis() -> u64 {
    loop {
        let [high, low, high_again] = [1, 0, 1].map(|half| u64::from(read(TIME.wrapping_add(half))));
        if high == high_again {
            return (high << 32 | low) / TICKS_PER_MILLISECOND;
        }
    }
}

/// Sleeps until that time, or an interrupt. The interrupt's handler runs once the critical section ends.
pub fn sleep_until(_: CriticalSection<'_>, millis: u64) {
    let due = millis.saturating_mul(TICKS_PER_MILLISECOND);
    write(ALARM, due as u32);
    write(ALARM.wrapping_add(1), (due >> 32) as u32);
    // SAFETY: the timer's interrupt has no handler, but it is disabled again before the critical section ends.
    unsafe {
        mie::set_mtimer();
        riscv::asm::wfi();
        mie::clear_mtimer();
    }
}
