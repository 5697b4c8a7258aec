//! Threads and tasks, on loopback.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Barrier, Mutex};

use batchling_std::consumer::{HandlerError, Listener, OwnedRecord, Received, Retries, Subscription};
use batchling_std::{Error, Producer};
use batchling_testkit::{Cluster, Foreign};

use crate::{MINUTE, numbered};

const PARTITIONS: usize = 3;
const RECORDS: u64 = 300;

/// The offsets that have been handled, in each partition.
#[derive(Default)]
struct Handled(Mutex<[Vec<u64>; PARTITIONS]>);

impl Handled {
    /// Fails the first attempt at every seventh record, and every attempt at every fiftieth.
    fn handle(&self, record: Received<'_>) -> Result<(), HandlerError> {
        if record.offset() % 50 == 49 || record.offset() % 7 == 6 && record.attempt() == 1 {
            return Err("it is bad".into());
        }
        self.0.lock()?[record.partition() as usize].push(record.offset());
        Ok(())
    }
}

fn with_listener(test: impl FnOnce(Listener, &Cluster)) {
    let cluster = Cluster::new(1).with_topic("t", PARTITIONS as i32).with_topic("t-dlt", 1);
    (0..PARTITIONS).for_each(|index| cluster.append("t", index as i32, Foreign::of(numbered("v", RECORDS as usize))));
    let ports = cluster.listen().unwrap();
    let (subscription, retries) = (Subscription::new("t").group("g").stop_at_end(), Retries::new().attempts(2));
    let retries = retries.backoff(Default::default(), Default::default());
    test(Listener::new(&Producer::connect(ports.bootstrap()).unwrap(), subscription, retries).unwrap(), &cluster);
}

fn check(run: impl FnOnce(Listener, Arc<Handled>) -> Listener) {
    with_listener(|listener, cluster| {
        let handled = Arc::new(Handled::default());
        let mut listener = run(listener, handled.clone());
        listener.close(MINUTE).unwrap();
        for (partition, offsets) in (0..).zip(&*handled.0.lock().unwrap()) {
            assert_eq!(*offsets, Vec::from_iter((0..RECORDS).filter(|offset| offset % 50 != 49)));
            assert_eq!(cluster.committed("g", "t", partition), Some(RECORDS as i64));
        }
        assert_eq!((cluster.values("t-dlt").len(), listener.monitor().metrics().dead_letters), (18, 18));
    });
}

fn spawn<T: Send + 'static>(future: impl Future<Output = T> + Send + 'static) -> T {
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(PARTITIONS + 1).build().unwrap();
    runtime.block_on(runtime.spawn(future)).unwrap()
}

#[test]
fn threads_handle_partitions_in_parallel() {
    check(|mut listener, handled| {
        let all_running = Barrier::new(PARTITIONS);
        let handler = |record: Received<'_>| {
            if record.offset() == 0 {
                all_running.wait();
            }
            handled.handle(record)
        };
        assert!(matches!(listener.run_on_threads(0, handler), Err(Error::Config(_))));
        listener.run_on_threads(PARTITIONS, handler).unwrap();
        listener
    });
}

#[test]
fn tokio_tasks_handle_partitions_at_once() {
    check(|mut listener, handled| {
        let all_running = Arc::new(tokio::sync::Barrier::new(PARTITIONS));
        let handler = move |record: OwnedRecord| {
            let (handled, all_running) = (handled.clone(), all_running.clone());
            async move {
                if record.offset() == 0 {
                    all_running.wait().await;
                }
                handled.handle(record.as_received())
            }
        };
        spawn(async move { listener.run_on_tasks(PARTITIONS, handler).await.map(|()| listener) }).unwrap()
    });
}

#[test]
fn one_spawned_future_handles_partitions_at_once() {
    check(|mut listener, handled| {
        spawn(async move {
            let all_running = tokio::sync::Barrier::new(PARTITIONS);
            let handler = async move |record: Received<'_>| {
                if record.offset() == 0 {
                    all_running.wait().await;
                }
                handled.handle(record)
            };
            listener.run_concurrently(PARTITIONS, handler).await.unwrap();
            listener
        })
    });
}

#[test]
fn a_panic_on_a_thread_or_in_a_task_passes_through_and_leaves_its_record_uncommitted() {
    fn handle(record: Received<'_>) -> Result<(), HandlerError> {
        if (record.partition(), record.offset()) == (1, 5) { panic!("as expected") } else { Ok(()) }
    }
    for on_threads in [false, true] {
        with_listener(|mut listener, cluster| {
            let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
            let panic = catch_unwind(AssertUnwindSafe(|| match on_threads {
                true => listener.run_on_threads(2, handle),
                false => runtime.block_on(listener.run_on_tasks(2, async |record| handle(record.as_received()))),
            }));
            assert_eq!(panic.unwrap_err().downcast_ref(), Some(&"as expected"));
            listener.close(MINUTE).unwrap();
            assert_eq!(cluster.committed("g", "t", 1), Some(5));
        });
    }
}
