//! Dead letters that are on their way while their partition goes on, and what a retry fetches.

use std::sync::{Arc, Mutex};

use super::*;

/// Gives up on every tenth value. Each is 100 bytes.
fn mixed(count: usize) -> Vec<String> {
    (0..count)
        .map(|number| format!("{:.<100}", format!("{}{number}", if number % 10 == 3 { "fatal" } else { "good" })))
        .collect()
}

#[test]
fn a_tenth_of_dead_letters_beside_idle_partitions_is_pipelined_and_each_record_is_fetched_once() {
    let cluster = Cluster::new(1).with_topic("t", 3).with_topic("t-dlt", 3);
    let values = mixed(12_000);
    values.chunks(200).for_each(|batch| cluster.append("t", 0, Foreign::of(batch)));
    let (simulation, producer) = start(&cluster);
    simulation.set_latency(ms(10));
    let mut listener = simulation.listener(&producer, member(), Retries::new());
    let monitor = listener.consumer().monitor();
    let log = run(&simulation, &mut listener);
    assert!(log.calls.iter().map(|call| &call.0).eq(&values));
    assert!(cluster.values("t-dlt").iter().eq(values.iter().skip(3).step_by(10)));
    assert_eq!((cluster.committed("g", "t", 0), &log.errors[..]), (Some(12_000), &[][..]));
    let metrics = monitor.metrics();
    assert_eq!((metrics.records, metrics.failed_attempts, metrics.dead_letters), (12_000, 1200, 1200));
    // One round trip for each letter would take 24 s.
    let took = log.calls[11_999].1 - log.calls[0].1;
    assert!(took < ms(2000), "{took:?}");
}

#[test]
fn a_retry_fetches_nothing_again_on_a_host_or_on_a_device_with_one_partition() {
    for is_device in [false, true] {
        let cluster = cluster();
        cluster.append("t", 0, Foreign::of(["one", "bad", "two", "bad too", "three"]));
        let (simulation, producer) = start(&cluster);
        let (subscription, retries) = (Subscription::new("t").commit_as("g"), Retries::new());
        let mut listener = match is_device {
            true => Listener::new(&producer, subscription.partition(0), retries, leak(ListenerMemory::<256>::new()))
                .unwrap(),
            false => simulation.listener(&producer, subscription, retries),
        };
        let monitor = listener.consumer().monitor();
        let log = run(&simulation, &mut listener);
        assert_eq!((log.calls.len(), monitor.metrics().records, cluster.committed("g", "t", 0)), (23, 5, Some(5)));
    }
}

#[test]
fn nothing_is_committed_past_a_dead_letter_until_it_is_acknowledged() {
    let cluster = cluster();
    cluster.append("t", 0, Foreign::of(["first", "fatal", "after"]));
    cluster.inject(Fault::delay(ms(8000)).on(ApiKey::Produce));
    let (simulation, producer) = start(&cluster);
    let mut listener = simulation.listener(&producer, member().commit_interval(ms(100)), Retries::new());
    let mut log = Log::default();
    log.run(&simulation, &mut listener, ms(5000));
    assert_eq!((log.calls.len(), cluster.values("t-dlt").len(), cluster.committed("g", "t", 0)), (3, 0, Some(1)));
    assert_eq!(simulation.block_on(listener.close(MINUTE)), Ok(()));
    assert_eq!((cluster.values("t-dlt").len(), cluster.committed("g", "t", 0)), (1, Some(3)));
}

#[test]
fn a_close_leaves_a_dead_letter_that_is_not_acknowledged_in_time_uncommitted() {
    let cluster = cluster();
    cluster.append("t", 0, Foreign::of(["first", "fatal", "after"]));
    cluster.inject(Fault::hang().on(ApiKey::Produce).always());
    let (simulation, producer) = start(&cluster);
    let (mut listener, mut log) = (simulation.listener(&producer, member(), Retries::new()), Log::default());
    log.run(&simulation, &mut listener, ms(1000));
    assert_eq!(simulation.block_on(listener.close(ms(2000))), Ok(()));
    assert_eq!((log.calls.len(), cluster.committed("g", "t", 0)), (3, Some(1)));
}

#[test]
fn a_refused_dead_letter_is_written_once_and_no_record_is_repeated_through_rebalances() {
    let cluster = cluster();
    cluster.append("t", 0, Foreign::of(["first", "fatal", "after", "fatal too"]));
    cluster.inject(Fault::error(ResponseError::NotEnoughReplicas).topic("t-dlt").always());
    let (simulation, producer) = start(&cluster);
    let (mut listener, mut log) = (simulation.listener(&producer, member(), Retries::new()), Log::default());
    for _ in 0..3 {
        log.run(&simulation, &mut listener, MINUTE);
        let _visitor = simulation.consumer(&producer, Subscription::new("t-dlt").group("g"));
        log.run(&simulation, &mut listener, MINUTE);
    }
    assert!(cluster.rebalances("g") > 5);
    assert_eq!(cluster.committed("g", "t", 0), Some(1));
    cluster.clear_faults();
    log.run(&simulation, &mut listener, MINUTE);
    assert_eq!((log.calls.len(), cluster.committed("g", "t", 0)), (4, Some(4)));
    assert_eq!(cluster.values("t-dlt"), ["fatal", "fatal too"]);
}

#[test]
fn a_log_that_is_truncated_behind_a_stuck_dead_letter_is_read_again_after_a_rebalance() {
    for is_noticed_before in [false, true] {
        let cluster = Cluster::new(2).with_topic("t", 1).with_topic("t-dlt", 1);
        [["first", "fatal"], ["cut", "cut too"]].iter().for_each(|batch| cluster.append("t", 0, Foreign::of(batch)));
        cluster.inject(Fault::error(ResponseError::NotEnoughReplicas).topic("t-dlt").always());
        let (simulation, producer) = start(&cluster);
        let mut listener = simulation.listener(&producer, member(), Retries::new());
        let mut log = run(&simulation, &mut listener);
        // The visitor's join is held up, so the partition is nobody's for a while.
        let rebalance = |log: &mut Log, listener: &mut Listener| {
            cluster.inject(Fault::delay(ms(8000)).on(ApiKey::SyncGroup).times(2));
            let visitor = simulation.consumer(&producer, Subscription::new("t-dlt").group("g"));
            log.run(&simulation, listener, ms(5000));
            visitor
        };
        let _visitor = (!is_noticed_before).then(|| rebalance(&mut log, &mut listener));
        cluster.truncate("t", 0, 3 - cluster.leader("t", 0).unwrap(), 2);
        cluster.append("t", 0, Foreign::of(numbered("new", 3)));
        log.run(&simulation, &mut listener, MINUTE);
        let _visitor = is_noticed_before.then(|| rebalance(&mut log, &mut listener));
        log.run(&simulation, &mut listener, MINUTE);
        cluster.clear_faults();
        log.run(&simulation, &mut listener, MINUTE);
        assert!(cluster.values("t").iter().all(|value| log.times(value).len() == 1), "{:?}", log.calls);
        assert!(log.errors.iter().any(|error| matches!(error, Error::Truncated { .. })));
        assert_eq!((cluster.values("t-dlt"), cluster.committed("g", "t", 0)), (vec!["fatal".into()], Some(5)));
    }
}

#[test]
fn a_seek_takes_a_partition_past_a_dead_letter_that_is_stuck() {
    let cluster = Cluster::new(1).with_topic("t", 1);
    cluster.append("t", 0, Foreign::of(["fatal", "after"]));
    let (simulation, producer) = start(&cluster);
    let mut listener = simulation.listener(&producer, member(), Retries::new());
    assert_eq!(run(&simulation, &mut listener).calls.len(), 1);
    listener.consumer().seek("t", 0, batchling::consumer::Position::Offset(1)).unwrap();
    let log = run(&simulation, &mut listener);
    assert_eq!((log.times("after").len(), log.errors, cluster.committed("g", "t", 0)), (1, vec![], Some(2)));
}

#[test]
fn headers_give_way_when_a_record_fits_its_topic_but_its_dead_letter_does_not() {
    const LIMIT: usize = 1000;
    // The broker refuses the letter, or the producer does.
    for (is_device, is_local) in [(false, false), (true, false), (false, true), (true, true)] {
        let cluster = cluster();
        let values = [500, 650, 740, 880].map(|len| format!("{:.<len$}", "fatal"));
        values.iter().for_each(|value| cluster.append("t", 0, Foreign::of([value]).header("own", "kept")));
        cluster.append("t", 0, Foreign::of(["after"]));
        let simulation = Simulation::new(&cluster);
        let producer = simulation.producer(if is_local { config().max_request_size(LIMIT) } else { config() });
        cluster.set_max_message_bytes(if is_local { 1 << 20 } else { LIMIT });
        let (subscription, retries) = (Subscription::new("t").commit_as("g"), Retries::new());
        let mut listener = match is_device {
            true => Listener::new(&producer, subscription, retries, leak(ListenerMemory::<1024, 2>::new())).unwrap(),
            false => simulation.listener(&producer, subscription, retries),
        };
        let log = run(&simulation, &mut listener);
        assert_eq!((log.calls.len(), log.errors, cluster.committed("g", "t", 0)), (5, vec![], Some(5)));
        assert_eq!(cluster.values("t-dlt"), values);
        let letters = cluster.records("t-dlt");
        assert_eq!(Vec::from_iter(letters.iter().map(|letter| letter.headers.len())), [9, 7, 4, 1]);
        assert!(letters.iter().all(|letter| letter.headers[0].0 == "own"));
    }
}

#[test]
fn the_handler_learns_its_attempt_and_the_hook_gets_the_last() {
    for skips in [false, true] {
        let cluster = cluster();
        cluster.append("t", 0, Foreign::of(["bad", "mends", "good"]));
        let (simulation, producer) = start(&cluster);
        let (offered, mut attempts) = (Arc::new(Mutex::new(Vec::new())), Vec::new());
        let hook = offered.clone();
        let retries = Retries::new().attempts(3).on_dead_letter(move |record, error| {
            hook.lock().unwrap().push(format!("{} {} {error}", text(record), record.attempt()));
        });
        let retries = if skips { retries.then_skip() } else { retries };
        let mut listener = simulation.listener(&producer, member().stop_at_end(), retries);
        let monitor = listener.consumer().monitor();
        let ran = simulation.block_on(listener.run(async |record| {
            attempts.push(record.attempt());
            match (&*text(record), record.attempt()) {
                ("bad", attempt) | ("mends", attempt @ 1) => {
                    Err(HandlerError::retry(format_args!("failure {attempt}")))
                }
                _ => Ok(()),
            }
        }));
        assert_eq!((ran, attempts), (Ok(()), vec![1, 2, 3, 1, 2, 1]));
        assert_eq!(*offered.lock().unwrap(), ["bad 3 failure 3"]);
        let metrics = monitor.metrics();
        assert_eq!(
            (metrics.failed_attempts, metrics.dead_letters, metrics.skipped),
            (4, (!skips).into(), skips.into())
        );
    }
}
