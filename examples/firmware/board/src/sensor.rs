//! Made-up sensors.

use core::sync::atomic::{AtomicU32, Ordering};

/// A sensor whose readings count up from zero, so that a lost or repeated one shows.
pub struct Sensor(AtomicU32);

impl Sensor {
    /// A sensor that has not been read.
    #[expect(clippy::new_without_default, reason = "sensors are statics")]
    pub const fn new() -> Self {
        Self(AtomicU32::new(0))
    }

    /// The oldest reading not yet taken, as eight decimal digits.
    pub fn peek(&self) -> [u8; 8] {
        let mut rest = self.0.load(Ordering::Relaxed);
        let mut digits = [0; 8];
        for digit in digits.iter_mut().rev() {
            *digit = b'0' + (rest % 10) as u8;
            rest /= 10;
        }
        digits
    }

    /// Takes the oldest reading.
    pub fn take(&self) -> [u8; 8] {
        let reading = self.peek();
        self.0.fetch_add(1, Ordering::Relaxed);
        reading
    }
}
