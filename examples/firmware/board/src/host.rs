//! What the emulated boards lack and borrow from the host, through semihosting.

use core::ffi::CStr;

use semihosting::fs::File;
use semihosting::io::Read;
use semihosting::sys::arm_compat::sys_time;

/// Milliseconds since 1970, to the second. A device would ask its RTC, SNTP or GNSS.
pub fn unix_millis() -> u64 {
    defmt::unwrap!(sys_time().ok()) as u64 * 1000
}

/// Fills `bytes` as a hardware random number generator would.
pub fn fill_with_random(bytes: &mut [u8]) {
    let filled = File::open(c"/dev/urandom").and_then(|mut source| source.read_exact(bytes));
    defmt::assert!(filled.is_ok(), "the host gave no random bytes");
}

/// Powers the board down: QEMU exits with success.
pub fn power_down() -> ! {
    semihosting::process::exit(0)
}

/// Reads what was stored for this device, as if in a page of its flash.
pub fn stored<'a>(name: &CStr, buffer: &'a mut [u8]) -> &'a [u8] {
    let len = File::open(name).and_then(|mut file| file.read(buffer)).ok();
    let len = defmt::expect!(len, "{=[u8]:a} was not stored", name.to_bytes());
    defmt::assert!(len < buffer.len(), "{=[u8]:a} is too long", name.to_bytes());
    &buffer[..len]
}
