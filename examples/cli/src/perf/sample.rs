//! Timing some of the records, from the call to the acknowledgement.

use std::pin::Pin;
use std::sync::{Arc, OnceLock};
use std::task::{Context, Wake, Waker};
use std::time::{Duration, Instant};

use batchling_std::{Error, Receipt, Record, Topic};

/// A run of records that are sent with nothing done between them.
#[derive(Clone, Copy)]
pub struct Stride {
    pub records: u64,
    /// The first record of one stride in this many is timed.
    pub per_sample: u64,
}

impl Stride {
    /// One record in 1,024 is timed: more in a short run, and fewer where the samples would show in the peak memory.
    pub fn of(records: u64) -> Self {
        Self { records: (records / 1000).clamp(1, 1024), per_sample: records.div_ceil(1024 * 16_384) }
    }
}

/// A record whose receipt wakes a stopwatch, so that no thread has to wait for it.
pub struct Sample {
    stopwatch: Arc<Stopwatch>,
    _receipt: Receipt,
}

struct Stopwatch {
    started: Instant,
    elapsed: OnceLock<Duration>,
}

impl Wake for Stopwatch {
    fn wake(self: Arc<Self>) {
        self.elapsed.get_or_init(|| self.started.elapsed());
    }
}

impl Sample {
    #[cold]
    pub fn send(topic: &Topic, record: Record<'_>) -> Result<Self, Error> {
        let stopwatch = Arc::new(Stopwatch { started: Instant::now(), elapsed: OnceLock::new() });
        let mut receipt = topic.send_tracked(record)?;
        let waker = Waker::from(stopwatch.clone());
        if Pin::new(&mut receipt).poll(&mut Context::from_waker(&waker)).is_ready() {
            waker.wake();
        }
        Ok(Self { stopwatch, _receipt: receipt })
    }

    pub fn latency(&self) -> Option<Duration> {
        self.stopwatch.elapsed.get().copied()
    }
}
