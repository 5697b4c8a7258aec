//! What a HAL would supply, for two boards that QEMU emulates: `microbit` (Cortex-M0) and `virt` (RV32IMC). Each has
//! 16 KiB of RAM, and a modem on its serial port.
//!
//! On real hardware, your HAL and your modem's driver take this crate's place.
#![no_std]

#[cfg_attr(target_arch = "arm", path = "microbit.rs")]
#[cfg_attr(target_arch = "riscv32", path = "virt.rs")]
mod chip;
#[path = "../../board/src/host.rs"]
pub mod host;
mod modem;
mod serial;

use core::sync::atomic::Ordering;

use defmt_semihosting as _;
use portable_atomic::AtomicBool;

pub use chip::*;
pub use modem::Modem;
pub use serial::Serial;

defmt::timestamp!("{=u64:ms}", millis());

/// Starts the clock and the serial port. The port's interrupt calls `on_receive`, and wakes the task that reads.
pub fn start(on_receive: fn()) -> Serial {
    let serial = Serial::new(on_receive);
    chip::start_peripherals();
    serial
}

/// The topic that this device was given.
pub fn topic(buffer: &mut [u8]) -> &str {
    defmt::unwrap!(str::from_utf8(host::stored(c"topic", buffer)).ok())
}

#[panic_handler]
fn panic(info: &core::panic::PanicInfo) -> ! {
    static PANICKING: AtomicBool = AtomicBool::new(false);
    // A panic in the middle of a log line makes the logger panic too.
    if !PANICKING.swap(true, Ordering::Relaxed) {
        defmt::error!("{}", defmt::Display2Format(info));
    }
    semihosting::process::exit(101)
}
