//! Timing some of the records, from the call to the acknowledgement.

use std::pin::Pin;
use std::sync::{Arc, Mutex, OnceLock};
use std::task::{Context, Poll, Wake, Waker};
use std::time::{Duration, Instant};

use batchling_std::{Error, Receipt, Record, Topic};

use crate::lock::lock;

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

/// A record whose receipt wakes the sample itself, so that no thread has to wait for it.
pub struct Sample {
    started: Instant,
    elapsed: OnceLock<Duration>,
    receipt: Mutex<Receipt>,
}

impl Wake for Sample {
    fn wake(self: Arc<Self>) {
        let (elapsed, waker) = (self.started.elapsed(), Waker::from(self.clone()));
        let mut receipt = lock(&self.receipt);
        while let Poll::Ready(result) = Pin::new(&mut *receipt).poll(&mut Context::from_waker(&waker)) {
            // A refusal wakes the receipt too, but the record still waits.
            if !matches!(result, Err(Error::Kept(_))) {
                self.elapsed.get_or_init(|| elapsed);
                break;
            }
        }
    }
}

impl Sample {
    #[cold]
    pub fn send(topic: &Topic, record: Record<'_>) -> Result<Arc<Self>, Error> {
        let started = Instant::now();
        let receipt = Mutex::new(topic.send_tracked(record)?);
        let sample = Arc::new(Self { started, elapsed: OnceLock::new(), receipt });
        sample.wake_by_ref();
        Ok(sample)
    }

    pub fn latency(&self) -> Option<Duration> {
        self.elapsed.get().copied()
    }
}
