//! Several partitions at once.

use std::cell::RefCell;

use embassy_futures::join::{join, join_array};
use embassy_sync::blocking_mutex::raw::NoopRawMutex;

use super::*;

/// One run on `N` workers.
pub async fn run_on<const N: usize>(
    listener: &mut Listener,
    handler: impl AsyncFn(Received<'_>) -> Result<(), HandlerError>,
) -> Result<(), Error> {
    let workers = listener.workers::<NoopRawMutex>()?;
    join(workers.supervise(), join_array([(); N].map(|()| workers.work(&handler)))).await.0
}

fn filled(partitions: i32, count: usize) -> Cluster {
    let cluster = Cluster::new(1).with_topic("t", partitions).with_topic("t-dlt", partitions);
    (0..partitions).for_each(|partition| cluster.append("t", partition, Foreign::of(numbered("v", count))));
    cluster
}

#[test]
fn partitions_run_at_once_up_to_the_number_of_workers_and_each_in_order() {
    for (partitions, at_once) in [(1, 1), (3, 3), (8, 4)] {
        let cluster = filled(partitions, 20);
        let (simulation, producer) = start(&cluster);
        let mut listener = simulation.listener(&producer, member().stop_at_end(), Retries::new());
        let (calls, clock) = (RefCell::new(Vec::new()), simulation.clock());
        let ran = simulation.block_on(run_on::<4>(&mut listener, async |record| {
            calls.borrow_mut().push((record.partition(), record.offset(), clock.elapsed()));
            clock.sleep(ms(100)).await;
            Ok(())
        }));
        let calls = calls.into_inner();
        assert_eq!((ran, simulation.block_on(listener.close(MINUTE))), (Ok(()), Ok(())));
        for partition in 0..partitions {
            let own = Vec::from_iter(calls.iter().filter(|call| call.0 == partition as u32));
            assert!(own.iter().map(|call| call.1).eq(0..20));
            assert!(own.windows(2).all(|pair| pair[1].2 - pair[0].2 >= ms(100)));
            assert_eq!(cluster.committed("g", "t", partition), Some(20));
        }
        // All calls last equally long, so those that overlap begin together.
        let running = Vec::from_iter(calls.chunk_by(|one, other| one.2 == other.2).map(<[_]>::len));
        assert!(running.iter().all(|&count| count <= at_once) && running[..20] == [at_once; 20], "{running:?}");
    }
}

#[test]
fn a_record_that_waits_for_its_retry_takes_no_worker() {
    let cluster = cluster();
    cluster.append("t", 0, Foreign::of(["bad", "after"]));
    cluster.append("t", 1, Foreign::of(["elsewhere"]));
    let (simulation, producer) = start(&cluster);
    let mut listener = simulation.listener(&producer, member().stop_at_end(), Retries::new().attempts(3));
    let calls = RefCell::new(Vec::new());
    let ran = simulation.block_on(run_on::<1>(&mut listener, async |record| {
        calls.borrow_mut().push(format!("{} {}", text(record), record.attempt()));
        if text(record) == "bad" { Err("it is bad")? } else { Ok(()) }
    }));
    assert_eq!((ran, cluster.values("t-dlt")), (Ok(()), vec!["bad".into()]));
    assert_eq!(calls.into_inner(), ["bad 1", "elsewhere 1", "bad 2", "bad 3", "after 1"]);
}

#[test]
fn a_slow_partition_is_not_read_far_ahead_and_nothing_is_fetched_twice() {
    let cluster = cluster();
    (0..60).for_each(|_| cluster.append("t", 0, Foreign::of([[b'v'; 10_000]; 10])));
    let (simulation, producer) = start(&cluster);
    let mut listener = simulation.listener(&producer, member().stop_at_end(), Retries::new());
    let (monitor, clock) = (listener.consumer().monitor(), simulation.clock());
    let ran = simulation.block_on(run_on::<4>(&mut listener, async |record| {
        let ahead = monitor.metrics().records - record.offset();
        assert!(ahead < 350, "{ahead} records of 10 kB are in memory");
        clock.sleep(ms(50)).await;
        Ok(())
    }));
    assert_eq!((ran, monitor.metrics().records), (Ok(()), 600));
    assert!(simulation.elapsed() < ms(31_000), "{:?}", simulation.elapsed());
}

#[test]
fn a_fast_partition_does_not_wait_behind_the_fetches_of_idle_ones() {
    let cluster = cluster();
    (0..100).for_each(|_| cluster.append("t", 0, Foreign::of([[b'v'; 50_000]; 2])));
    let (simulation, producer) = start(&cluster);
    let mut listener = simulation.listener(&producer, member(), Retries::new());
    let (times, clock) = (RefCell::new(Vec::new()), simulation.clock());
    let handler = async |_: Received<'_>| {
        times.borrow_mut().push(clock.elapsed());
        clock.sleep(ms(1)).await;
        Ok(())
    };
    simulation.run_for(MINUTE, run_on::<2>(&mut listener, handler));
    let times = times.into_inner();
    assert!(times.len() == 200 && times[199] - times[0] < ms(250), "{:?}", times[times.len() - 1] - times[0]);
}

#[test]
fn a_run_that_is_cancelled_commits_no_running_record_and_any_next_run_gets_it() {
    let cluster = filled(2, 3);
    let (simulation, producer) = start(&cluster);
    let mut listener = simulation.listener(&producer, member(), Retries::new());
    let hang = async |record: Received<'_>| if record.offset() == 1 { std::future::pending().await } else { Ok(()) };
    assert_eq!(simulation.run_for(MINUTE, run_on::<2>(&mut listener, hang)), None);
    assert_eq!([0, 1].map(|partition| cluster.committed("g", "t", partition)), [Some(1); 2]);
    let log = run(&simulation, &mut listener);
    assert_eq!(["v0000", "v0001", "v0002"].map(|value| log.times(value).len()), [0, 2, 2]);
    assert_eq!([0, 1].map(|partition| cluster.committed("g", "t", partition)), [Some(3); 2]);
}

#[test]
fn a_stop_lets_the_running_handlers_end_and_starts_no_more() {
    let cluster = filled(2, 5);
    let (simulation, producer) = start(&cluster);
    let mut listener = simulation.listener(&producer, member(), Retries::new());
    let (stopper, clock) = (listener.consumer().stopper(), simulation.clock());
    let ran = simulation.block_on(run_on::<2>(&mut listener, async |record| {
        clock.sleep(if record.partition() == 0 { ms(10) } else { ms(1000) }).await;
        if record.offset() == 2 {
            stopper.stop();
        }
        Ok(())
    }));
    assert_eq!((ran, simulation.block_on(listener.close(MINUTE))), (Ok(()), Ok(())));
    assert_eq!([0, 1].map(|partition| cluster.committed("g", "t", partition)), [Some(3), Some(1)]);
}

#[test]
fn a_handler_that_hangs_loses_the_partitions_although_other_workers_go_on() {
    let cluster = filled(2, 2);
    let (simulation, producer) = start(&cluster);
    let mut listener = simulation.listener(&producer, member().max_poll_interval(MINUTE), Retries::new());
    simulation.spawn(async move {
        let hang =
            async |record: Received<'_>| if record.partition() == 0 { std::future::pending().await } else { Ok(()) };
        while run_on::<2>(&mut listener, hang).await.is_err() {}
    });
    simulation.advance(ms(50_000));
    assert_eq!(cluster.members("g").len(), 1);
    simulation.advance(MINUTE);
    assert_eq!(cluster.members("g").len(), 0);
    let mut heir = simulation.listener(&simulation.producer(config()), member(), Retries::new());
    assert_eq!(run(&simulation, &mut heir).calls.len(), 2);
    assert_eq!([0, 1].map(|partition| cluster.committed("g", "t", partition)), [Some(2); 2]);
}

#[test]
fn a_listener_in_static_memory_has_no_workers() {
    let (_simulation, producer) = start(&cluster());
    let mut listener =
        Listener::new(&producer, member(), Retries::new(), leak(ListenerMemory::<256, 2>::new())).unwrap();
    assert!(matches!(listener.workers::<NoopRawMutex>(), Err(Error::Config(_))));
}

#[test]
fn every_record_that_survives_a_truncation_is_handled_before_it_is_committed() {
    let cluster = Cluster::new(2).with_topic("t", 1).with_topic("t-dlt", 1);
    ["kept", "cut"].iter().for_each(|prefix| cluster.append("t", 0, Foreign::of(numbered(prefix, 5))));
    let (simulation, producer) = start(&cluster);
    let mut listener = simulation.listener(&producer, member().commit_interval(ms(100)), Retries::new());
    let (handled, clock) = (RefCell::new(Vec::new()), simulation.clock());
    let handler = async |record: Received<'_>| {
        if record.offset() == 1 {
            cluster.truncate("t", 0, 3 - cluster.leader("t", 0).unwrap(), 5);
            cluster.append("t", 0, Foreign::of(numbered("new", 7)));
        }
        clock.sleep(ms(5000)).await;
        assert!(cluster.committed("g", "t", 0) <= Some(record.offset() as i64));
        handled.borrow_mut().push(text(record));
        Ok(())
    };
    let ran = simulation.block_on(run_on::<2>(&mut listener, &handler));
    assert!(matches!(ran, Err(Error::Truncated { .. })), "{ran:?}");
    assert_eq!(simulation.run_for(2 * MINUTE, run_on::<2>(&mut listener, &handler)), None);
    assert_eq!((handled.into_inner(), cluster.committed("g", "t", 0)), (cluster.values("t"), Some(12)));
}
