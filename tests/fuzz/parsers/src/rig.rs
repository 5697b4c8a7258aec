//! One execution: its settings, its clock, and the loop in which the client and the server take turns.

use std::pin::pin;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::task::{Context, Wake, Waker};
use std::time::Duration;

use batchling::{Capacity, Config, Instant, Memory, Platform, Producer, Timestamp};
use embassy_futures::select::select;
use embassy_sync::blocking_mutex::raw::{ConstInit, ScopedRawMutex};

use crate::Server;
use crate::network::Network;

/// The limit of every call.
pub const PATIENCE: Duration = Duration::from_secs(3600);
/// The time that the server takes to answer.
const ROUND_TRIP_MS: u64 = 50;
const MAX_ROUNDS: usize = 64;
/// An execution ends when the client has waited for this many timers in a row.
const MAX_TIMERS: usize = 3;
/// No input has enough bytes to need this many polls in a round.
const MAX_POLLS: usize = 100_000;

/// The first two bytes of an input, and the network that they choose.
pub struct Rig {
    /// Eight bits for the scenario to choose its settings by.
    pub variant: u8,
    pub(crate) network: Network,
    pub(crate) machine: Arc<Machine>,
}

impl Rig {
    /// Most values of `splits` leave reads whole, which is several times faster.
    pub fn new([variant, splits]: [u8; 2]) -> Self {
        let longest_read = if splits < 224 { usize::MAX } else { usize::from(splits - 223) };
        Self { variant, network: Network::new(longest_read), machine: Arc::default() }
    }

    /// One bit of the variant.
    pub fn flag(&self, bit: u8) -> bool {
        self.variant >> bit & 1 == 1
    }

    /// Whether the client finds every checksum to be zero.
    pub fn is_blind(&self) -> bool {
        self.machine.is_blind.load(Relaxed)
    }

    /// Runs an application beside a producer's runner. Bit 7 of the variant chooses a device's memory or a host's.
    pub(crate) fn with_producer(
        &self,
        server: &mut dyn Server,
        config: Config,
        application: impl AsyncFnOnce(Producer),
    ) {
        let capacity = match self.flag(7) {
            true => Capacity { buffer: 192, sockets: 4, ..Memory::<8, 8, 4>::CAPACITY },
            false => Capacity { buffer: 1024, ..Capacity::host(2048) },
        };
        let (config, platform) = (config.linger(Duration::ZERO), self.machine.clone());
        let (producer, mut runner) = batchling::with_heap::<NoLock>(config, capacity, platform).unwrap();
        self.run(server, select(runner.run_with(|| &self.network), application(producer)));
    }

    /// Runs until the client is done, or the server has nothing more for it.
    pub(crate) fn run(&self, server: &mut dyn Server, client: impl Future) {
        let signal = Arc::new(Signal::default());
        let (mut client, waker, mut timers) = (pin!(client), Waker::from(signal.clone()), 0);
        for _ in 0..MAX_ROUNDS {
            for polls in 0.. {
                assert!(polls < MAX_POLLS, "the client spins");
                signal.0.store(false, Relaxed);
                if client.as_mut().poll(&mut Context::from_waker(&waker)).is_ready() {
                    return;
                } else if !signal.0.load(Relaxed) {
                    break;
                }
            }
            if server.is_spent() || timers == MAX_TIMERS {
                break;
            }
            let has_answered = self.network.exchange(server);
            timers = if has_answered { 0 } else { timers + 1 };
            self.machine.advance(has_answered);
        }
    }
}

#[derive(Default)]
pub(crate) struct Machine {
    millis: AtomicU64,
    alarm: Mutex<Option<(Instant, Waker)>>,
    /// It finds every checksum to be zero, so that changed records get as far as the decoders.
    pub is_blind: AtomicBool,
    /// An hour passes on that clock for each round trip, which is long enough for a broker to forget a producer.
    pub has_wall_clock: AtomicBool,
}

impl Machine {
    /// Lets a round trip pass, or else all the time until the alarm.
    fn advance(&self, has_answered: bool) {
        let mut alarm = self.alarm.lock().unwrap();
        let soon = Instant::from_millis(self.millis.load(Relaxed) + ROUND_TRIP_MS);
        let now = match *alarm {
            Some((at, _)) if !has_answered && at != Instant::NEVER => at.max(soon),
            _ => soon,
        };
        self.millis.store(now.as_millis(), Relaxed);
        alarm.take_if(|(at, _)| *at <= now).into_iter().for_each(|(_, waker)| waker.wake());
    }
}

impl Platform for Machine {
    fn now(&self) -> Instant {
        Instant::from_millis(self.millis.load(Relaxed))
    }

    fn wake_at(&self, at: Instant, waker: &Waker) {
        *self.alarm.lock().unwrap() = Some((at, waker.clone()));
    }

    fn wall_clock(&self) -> Option<Timestamp> {
        let millis = 1_700_000_000_000 + self.millis.load(Relaxed) * (3_600_000 / ROUND_TRIP_MS);
        self.has_wall_clock.load(Relaxed).then_some(Timestamp::from_unix_millis(millis))
    }

    fn crc32c(&self, crc: u32, bytes: &[u8]) -> u32 {
        if self.is_blind.load(Relaxed) { 0 } else { crc32c::crc32c_append(crc, bytes) }
    }
}

/// A critical section would take a tenth of the time. This only checks that the lock is not taken twice.
pub(crate) struct NoLock(AtomicBool);

impl ConstInit for NoLock {
    const INIT: Self = Self(AtomicBool::new(false));
}

// SAFETY: a client never leaves the thread that runs its input, and the flag keeps that thread from entering twice.
unsafe impl ScopedRawMutex for NoLock {
    fn try_with_lock<R>(&self, work: impl FnOnce() -> R) -> Option<R> {
        (!self.is_locked()).then(|| self.with_lock(work))
    }

    fn with_lock<R>(&self, work: impl FnOnce() -> R) -> R {
        assert!(!self.is_locked(), "the lock is taken twice");
        self.0.store(true, Relaxed);
        let result = work();
        self.0.store(false, Relaxed);
        result
    }

    fn is_locked(&self) -> bool {
        self.0.load(Relaxed)
    }
}

/// Whether the client has been woken.
#[derive(Default)]
struct Signal(AtomicBool);

impl Wake for Signal {
    fn wake(self: Arc<Self>) {
        self.0.store(true, Relaxed);
    }
}
