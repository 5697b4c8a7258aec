//! What the random tests share.

use std::cell::Cell;
use std::future::poll_fn;
use std::task::{Poll, Waker};

/// Runs a random test for each seed of `BATCHLING_SEEDS=FIRST..END`. `run` gives how many records it has checked.
///
/// A consumer's static memory is never freed, and it keeps its producer and so the whole cluster. That leaks up to about
/// 400 kB a seed, so one process should run only a few thousand.
pub fn for_each_seed(run: fn(u64) -> usize) {
    let seeds = std::env::var("BATCHLING_SEEDS").unwrap_or("0..8".into());
    let (first, end) = seeds.split_once("..").expect("FIRST..END");
    let (mut records, mut failed) = (0, Vec::new());
    for seed in first.parse().unwrap()..end.parse().unwrap() {
        match std::panic::catch_unwind(|| run(seed)) {
            Ok(written) => records += written,
            Err(_) => failed.push(seed),
        }
    }
    assert_eq!(failed, [0; 0], "these seeds failed");
    println!("seeds {seeds}: {records} records, none missed");
}

/// A value that one task can wait for. Polling it on a timer would also poll that task's runner, and hide a lost wake-up.
pub struct Watched<T> {
    value: Cell<T>,
    waker: Cell<Option<Waker>>,
}

impl<T: Copy> Watched<T> {
    pub fn new(value: T) -> Self {
        Self { value: Cell::new(value), waker: Cell::new(None) }
    }

    pub fn get(&self) -> T {
        self.value.get()
    }

    pub fn set(&self, value: T) {
        self.value.set(value);
        self.waker.take().into_iter().for_each(Waker::wake);
    }

    pub fn until(&self, is_wanted: impl Fn(T) -> bool) -> impl Future<Output = ()> {
        poll_fn(move |context| {
            self.waker.set(Some(context.waker().clone()));
            if is_wanted(self.get()) { Poll::Ready(()) } else { Poll::Pending }
        })
    }
}
