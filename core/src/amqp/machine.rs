//! The part of a [`Platform`] that a publisher uses. The table of a whole `dyn Platform` would keep Kafka's checksum,
//! with its table, in the firmware.

use core::task::Waker;

use crate::{Instant, Platform};

pub(super) trait Machine: Send + Sync {
    fn time(&self) -> Instant;
    fn set_alarm(&self, at: Instant, waker: &Waker);
    fn seed(&self) -> u32;
    fn call(&self, callback: &mut dyn FnMut());
}

impl<P: Platform> Machine for P {
    fn time(&self) -> Instant {
        self.now()
    }

    fn set_alarm(&self, at: Instant, waker: &Waker) {
        self.wake_at(at, waker);
    }

    fn seed(&self) -> u32 {
        self.entropy()
    }

    fn call(&self, callback: &mut dyn FnMut()) {
        self.shield(callback);
    }
}

pub(super) struct WithoutChecksum(pub &'static dyn Machine);

impl Platform for WithoutChecksum {
    fn now(&self) -> Instant {
        self.0.time()
    }

    fn wake_at(&self, at: Instant, waker: &Waker) {
        self.0.set_alarm(at, waker);
    }

    fn entropy(&self) -> u32 {
        self.0.seed()
    }

    fn crc32c(&self, _: u32, _: &[u8]) -> u32 {
        // AMQP has no checksum.
        unreachable!()
    }

    fn shield(&self, callback: &mut dyn FnMut()) {
        self.0.call(callback);
    }
}
