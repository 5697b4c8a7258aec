//! What the core needs from the machine that it runs on.

use core::task::Waker;

use crate::common::{crc32c, linked};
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
    /// CRC peripheral or CPU instructions; the default's 128-byte table is then left out.
    fn crc32c(&self, crc: u32, bytes: &[u8]) -> u32 {
        crc32c::update(crc, bytes)
    }

    /// Runs one of the user's callbacks. A platform with unwinding catches panics here.
    fn shield(&self, callback: &mut dyn FnMut()) {
        callback();
    }
}

/// The part of a [`Platform`] that every protocol needs.
///
/// A `dyn Platform` links all of its methods. AMQP holds this instead, so its firmware has no Kafka checksum.
pub(crate) trait BasicPlatform: Send + Sync {
    fn now(&self) -> Instant;
    fn wake_at(&self, at: Instant, waker: &Waker);
    fn entropy(&self) -> u32;
    fn shield(&self, callback: &mut dyn FnMut());
    /// The wall clock, which only a spool needs.
    fn spool_clock(&self) -> Option<Timestamp>;
}

impl<P: Platform + ?Sized> BasicPlatform for P {
    #[inline]
    fn now(&self) -> Instant {
        Platform::now(self)
    }

    #[inline]
    fn wake_at(&self, at: Instant, waker: &Waker) {
        Platform::wake_at(self, at, waker);
    }

    fn entropy(&self) -> u32 {
        Platform::entropy(self)
    }

    fn shield(&self, callback: &mut dyn FnMut()) {
        Platform::shield(self, callback);
    }

    fn spool_clock(&self) -> Option<Timestamp> {
        if linked::HAS_SPOOL && linked::SPOOL.is_linked() { self.wall_clock() } else { None }
    }
}
