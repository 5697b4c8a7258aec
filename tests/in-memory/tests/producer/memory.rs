//! The producer allocates nothing, however long its brokers fail. The test kit does, so it is left out of the count.

use crate::rig::*;
use batchling::{Cause, Error, Instant, Memory, Platform, Record, Stream, Timestamp, Transport, WriteChunks};
use batchling_testkit::{Fault, ResponseError, Simulation};
use embedded_io_async::{ErrorType, Read, Write};
use std::{
    alloc::{GlobalAlloc, Layout, System},
    cell::Cell,
    future::poll_fn,
    pin::pin,
    task::Waker,
};

thread_local! {
    static COUNTING: Cell<bool> = const { Cell::new(false) };
    static ALLOCATIONS: Cell<usize> = const { Cell::new(0) };
}

struct Counter;

#[global_allocator]
static ALLOCATOR: Counter = Counter;

// SAFETY: all of the work is the system allocator's.
unsafe impl GlobalAlloc for Counter {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + usize::from(COUNTING.get()));
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        unsafe { System.dealloc(pointer, layout) }
    }
}

fn counting<T>(on: bool, work: impl FnOnce() -> T) -> T {
    let before = COUNTING.replace(on);
    let result = work();
    COUNTING.set(before);
    result
}

async fn counting_async<T>(on: bool, future: impl Future<Output = T>) -> T {
    let mut future = pin!(future);
    poll_fn(|context| counting(on, || future.as_mut().poll(context))).await
}

/// A part of the test kit that the producer calls.
struct Exempt<T>(T);

impl<T: Platform> Platform for Exempt<T> {
    fn now(&self) -> Instant {
        self.0.now()
    }

    fn wake_at(&self, at: Instant, waker: &Waker) {
        counting(false, || self.0.wake_at(at, waker));
    }

    fn wall_clock(&self) -> Option<Timestamp> {
        self.0.wall_clock()
    }
}

impl<T: Transport> Transport for Exempt<T> {
    async fn connect(&mut self, host: &str, port: u16) -> Result<impl Stream, Cause> {
        counting_async(false, self.0.connect(host, port)).await.map(Exempt)
    }
}

impl<T: Stream> Stream for Exempt<T> {
    fn split(&mut self) -> (impl Read, impl WriteChunks) {
        let (reader, writer) = self.0.split();
        (reader, Exempt(writer))
    }
}

impl<T: ErrorType> ErrorType for Exempt<T> {
    type Error = T::Error;
}

impl<T: Write> Write for Exempt<T> {
    async fn write(&mut self, bytes: &[u8]) -> Result<usize, T::Error> {
        counting_async(false, self.0.write(bytes)).await
    }

    async fn flush(&mut self) -> Result<(), T::Error> {
        self.0.flush().await
    }
}

impl<T: Write> WriteChunks for Exempt<T> {}

#[test]
fn an_hour_of_broker_timeouts_fills_the_pool_and_allocates_nothing() {
    let cluster = cluster(1, 1);
    let simulation = Simulation::new(&cluster);
    let (memory, platform) = (Box::new(Memory::<16, 1>::new()), Box::new(Exempt(simulation.platform())));
    let config = defaults().batch_size(200);
    let (producer, mut runner) =
        counting(true, || batchling::new(config, Box::leak(memory), Box::leak(platform))).unwrap();
    let transport = Exempt(simulation.transport());
    simulation.spawn(counting_async(true, async move { runner.run(transport).await }));
    let topic = counting(true, || producer.topic(TOPIC)).unwrap();

    cluster.inject(Fault::error(ResponseError::RequestTimedOut).always());
    let mut accepted = 0;
    for second in 0..3600 {
        // Some records are larger than a batch.
        let record = Record::new(&[7; 1000][..if second % 2 == 0 { 1000 } else { 50 }]);
        while counting(true, || topic.try_send(record)) != Err(Error::Full) {
            accepted += 1;
        }
        simulation.advance(secs(1));
    }
    assert!(cluster.batches().len() > 3000);
    cluster.clear_faults();
    simulation.block_on(counting_async(true, producer.flush(HOUR))).unwrap();
    assert_eq!((ALLOCATIONS.get(), producer.pool_usage().used, cluster.records(TOPIC).len()), (0, 0, accepted));

    counting(true, || std::hint::black_box(vec![0]));
    assert_eq!(ALLOCATIONS.get(), 1, "the counter does not work");
}
