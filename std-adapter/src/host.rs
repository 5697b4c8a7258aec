//! The clocks and the CPU of a host.

use std::future::poll_fn;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::pin;
use std::sync::{Arc, Mutex, PoisonError};
use std::task::{Poll, Waker};
use std::time::Duration;

use batchling::{Instant, Platform, Timestamp};
use crc_fast::{CrcAlgorithm, Digest};

use crate::logging::emit;

/// The platform of one runner.
pub(crate) struct Host {
    origin: std::time::Instant,
    alarm: Mutex<Instant>,
}

impl Host {
    pub fn new() -> Arc<Self> {
        Arc::new(Self { origin: std::time::Instant::now(), alarm: Mutex::new(Instant::NEVER) })
    }

    /// Runs `runner`, and wakes it at the times that it asks for.
    pub async fn keep_time(&self, runner: impl Future<Output = ()>) {
        let (mut runner, mut timer) = (pin!(runner), pin!(tokio::time::sleep(Duration::MAX)));
        let mut set_for = Instant::NEVER;
        poll_fn(|cx| {
            let progress = runner.as_mut().poll(cx);
            // The timer is only ever set earlier. Setting it can cost a system call, and waking early is harmless.
            let alarm = *self.alarm.lock().unwrap_or_else(PoisonError::into_inner);
            if alarm < set_for {
                set_for = alarm;
                timer.as_mut().reset((self.origin + Duration::from_millis(alarm.as_millis())).into());
            }
            if set_for != Instant::NEVER && timer.as_mut().poll(cx) == Poll::Ready(()) {
                set_for = Instant::NEVER;
                cx.waker().wake_by_ref();
            }
            progress
        })
        .await;
    }
}

impl Platform for Host {
    fn now(&self) -> Instant {
        let uptime = self.origin.elapsed();
        Instant::from_millis(uptime.as_secs() * 1000 + u64::from(uptime.subsec_millis()))
    }

    fn wake_at(&self, at: Instant, _: &Waker) {
        *self.alarm.lock().unwrap_or_else(PoisonError::into_inner) = at;
    }

    /// The coarse clock is up to one kernel tick behind. The precise one would cost as much as the rest of a send.
    #[cfg(target_os = "linux")]
    fn wall_clock(&self) -> Option<Timestamp> {
        let now = nix::time::ClockId::CLOCK_REALTIME_COARSE.now().ok()?;
        let millis = u64::try_from(now.tv_sec()).ok()? * 1000 + u64::from(now.tv_nsec() as u32 / 1_000_000);
        Some(Timestamp::from_unix_millis(millis))
    }

    #[cfg(not(target_os = "linux"))]
    fn wall_clock(&self) -> Option<Timestamp> {
        Some(Timestamp::from_unix_millis(std::time::UNIX_EPOCH.elapsed().ok()?.as_millis() as u64))
    }

    fn entropy(&self) -> u32 {
        fastrand::u32(..)
    }

    fn crc32c(&self, crc: u32, bytes: &[u8]) -> u32 {
        crc32c(crc, bytes)
    }

    fn shield(&self, callback: &mut dyn FnMut()) {
        if catch_unwind(AssertUnwindSafe(callback)).is_err() {
            emit!(error, "a callback panicked; carrying on without its result");
        }
    }
}

/// Takes `bytes` into the CRC-32C of those before them, with the CPU's instructions.
pub(crate) fn crc32c(crc: u32, bytes: &[u8]) -> u32 {
    let mut digest = Digest::new_with_init_state(CrcAlgorithm::Crc32Iscsi, (!crc).into());
    digest.update(bytes);
    digest.finalize() as u32
}
