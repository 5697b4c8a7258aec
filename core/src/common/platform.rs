//! What the core needs from the machine that it runs on.

use core::task::Waker;

use crate::{Instant, Timestamp};

/// The clock, and optional hardware, of the machine that the producer runs on.
///
/// [`now`](Self::now) and [`wall_clock`](Self::wall_clock) are called by senders, so from interrupts too.
pub trait Platform: Send + Sync {
    /// The monotonic time. It should keep counting while the device sleeps.
    fn now(&self) -> Instant;

    /// Wakes `waker` at `at`. Only the runner calls this, and each call replaces the one before:
    /// [`Instant::NEVER`] means that no timer is needed. Waking early is harmless.
    fn wake_at(&self, at: Instant, waker: &Waker);

    /// The wall clock, if the machine has one. A time before 2020 counts as a clock that is not set yet.
    /// Without one, see [`Producer::set_wall_clock`](crate::Producer::set_wall_clock).
    fn wall_clock(&self) -> Option<Timestamp> {
        None
    }

    /// A number that differs between devices, so that a fleet neither retries in step nor starts on one partition.
    /// It need not be secret. Without it, the producer id that Kafka hands out serves.
    fn entropy(&self) -> u32 {
        0
    }

    /// Takes `bytes` into the CRC-32C (Castagnoli) of those before them, which is zero for none. Override it to use a
    /// CRC peripheral or CPU instructions; the default's 256-byte table is then left out.
    fn crc32c(&self, crc: u32, bytes: &[u8]) -> u32 {
        let (words, tail) = bytes.as_chunks();
        let crc = words.iter().fold(!crc, |crc, word| {
            let crc = shift_out(6, shift_out(5, shift_out(5, crc ^ u32::from_le_bytes(*word))));
            shift_out(6, shift_out(5, shift_out(5, crc)))
        });
        !tail.iter().fold(crc, |crc, &byte| shift_out(2, shift_out(6, crc ^ u32::from(byte))))
    }

    /// Runs one of the user's callbacks. A platform with unwinding catches panics here.
    fn shield(&self, callback: &mut dyn FnMut()) {
        callback();
    }
}

/// Divides up to six `bits` out of a checksum. Steps of eight would take four times the table.
#[inline(always)]
fn shift_out(bits: u32, crc: u32) -> u32 {
    static TABLE: [u32; 64] = {
        let (bytes, mut table, mut index) = (crc::Crc::<u32>::new(&crc::CRC_32_ISCSI), [0; 64], 0);
        while index < table.len() {
            table[index] = bytes.table()[0][index << 2];
            index += 1;
        }
        table
    };
    TABLE[(crc as usize % (1 << bits)) << (6 - bits)] ^ crc >> bits
}

#[cfg(test)]
mod tests {
    use super::*;

    struct Bare;

    impl Platform for Bare {
        fn now(&self) -> Instant {
            Instant::ORIGIN
        }

        fn wake_at(&self, _: Instant, _: &Waker) {}
    }

    #[test]
    fn the_checksum_is_crc_32c_however_the_bytes_are_cut() {
        for size in 1..=9 {
            assert_eq!(b"123456789".chunks(size).fold(0, |crc, chunk| Bare.crc32c(crc, chunk)), 0xe306_9283);
        }
    }
}
