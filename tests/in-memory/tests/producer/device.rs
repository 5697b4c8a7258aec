//! Little memory, one socket, and a radio that the application owns.

use crate::rig::*;
use batchling::{Capacity, Cause, Config, Error, LinkState, Memory, Outcome, Record, Size, Transport};
use batchling_testkit::{ApiKey, Cluster, Fault, Simulation};
use embassy_futures::join::join;
use std::collections::BTreeSet;

/// A producer in static memory, as firmware has it, with room for 100 partitions and three brokers' addresses.
fn firmware<const BUFFER: usize, T: Transport + 'static>(cluster: Cluster, transport: fn(&Simulation) -> T) -> Rig {
    Rig::with(cluster, defaults(), |simulation, config| {
        let memory = Box::leak(Box::new(Memory::<16, 100, 1, 3, 4, 1, BUFFER>::new()));
        let (producer, mut runner) =
            batchling::new(config, memory, Box::leak(Box::new(simulation.platform()))).unwrap();
        let transport = transport(simulation);
        simulation.spawn(async move { runner.run(transport).await });
        producer
    })
}

#[test]
fn one_socket_and_a_512_byte_buffer_serve_30_brokers_and_100_partitions() {
    let rig = firmware::<512, _>(cluster(30, 100), Simulation::transport);
    rig.send_all(&numbered(300, 20));
    rig.flush().unwrap();
    assert_eq!((rig.spread(), rig.simulation.stats().peak_sockets), ([3; 100], 1));
}

#[test]
fn a_modem_that_moves_one_byte_at_a_time_serves_100_partitions() {
    let rig = firmware::<1024, _>(cluster(3, 100), Simulation::turn_taking_transport);
    rig.simulation.set_max_transfer(1);
    rig.send_all(&numbered(100, 20));
    rig.flush().unwrap();
    assert_eq!(rig.spread(), [1; 100]);
}

#[test]
fn a_busy_leader_does_not_keep_the_only_socket_from_the_others() {
    let rig = Rig::sized(cluster(6, 6), defaults().linger(ms(0)), DEVICE).informed();
    let (topic, clock) = (rig.topic.clone(), rig.simulation.clock());
    rig.simulation.spawn(async move {
        while topic.send(Record::new("flood").partition(0)).await.is_ok() {
            clock.sleep(ms(1)).await;
        }
    });
    for _ in 0..3 {
        rig.pass(ms(50));
        (1..6).for_each(|partition| rig.send_to(partition, "trickle"));
        rig.pass(ms(150));
    }
    let [flood, trickles @ ..] = rig.spread::<6>();
    assert_eq!(trickles, [3; 5]);
    assert!(flood > 500, "{flood}");
}

#[test]
fn leaders_that_are_all_busy_share_the_socket_evenly() {
    let rig = Rig::sized(cluster(4, 4), defaults(), DEVICE);
    rig.send_all(&numbered(2000, 20));
    let spread = rig.spread::<4>();
    assert!(spread.iter().all(|&count| count > 400), "{spread:?}");
}

#[test]
fn it_boots_offline_and_delivers_in_order_when_the_link_comes() {
    let rig = Rig::sized(cluster(3, 6), defaults(), Capacity { topics: 1, ..DEVICE });
    rig.simulation.go_offline();
    let send = |number: usize| rig.topic.try_send(Record::new(&format!("{number:020}")).key(&[number as u8 % 5]));
    let early = (0..).take_while(|&number| send(number).is_ok()).count();
    rig.pass(secs(60));
    rig.simulation.go_online();
    for number in early..early + 100 {
        while send(number).is_err() {
            rig.pass(ms(1));
        }
    }
    rig.flush().unwrap();
    let records = rig.cluster.records(TOPIC);
    assert!(early > 90 && records.len() == early + 100, "{early}");
    assert!(records.is_sorted_by_key(|record| (record.partition, record.value.clone())));
}

#[test]
fn idle_it_sends_nothing_and_sets_no_timer() {
    let rig = Rig::sized(cluster(3, 3), defaults(), DEVICE);
    rig.cluster.set_idle_limit(1000 * HOUR);
    rig.pass(HOUR);
    assert_eq!((rig.simulation.stats().connects, rig.simulation.stats().pending_timers), (0, 0));
    rig.deliver("a");
    rig.pass(ms(0));
    let before = rig.simulation.stats();
    rig.pass(100 * HOUR);
    assert_eq!((before.pending_timers, rig.simulation.stats()), (0, before));
}

#[test]
fn suspended_it_takes_records_but_opens_no_socket_and_resumes_where_it_was() {
    let rig = Rig::sized(cluster(1, 1), Config::battery(Cluster::BOOTSTRAP), DEVICE);
    rig.deliver("a");
    rig.simulation.block_on(rig.producer.suspend(secs(1)));
    let (before, requests) = (rig.simulation.stats(), rig.cluster.requests().len());
    assert_eq!((rig.producer.link_state(), before.open_sockets), (LinkState::Suspended, 0));
    rig.send("b");
    assert_eq!(rig.obstacle(secs(5)), Cause::Suspended);
    rig.pass(HOUR);
    assert_eq!((rig.simulation.stats().connects, rig.simulation.stats().pending_timers), (before.connects, 0));

    rig.producer.resume();
    rig.flush().unwrap();
    let since: Vec<_> = rig.cluster.requests()[requests..].iter().map(|request| request.api).collect();
    assert_eq!(since, [ApiKey::ApiVersions, ApiKey::Produce]);
    assert_eq!(rig.cluster.batches()[1].sequence, 1);
}

#[test]
fn a_suspend_waits_for_replies_only_as_long_as_it_is_allowed() {
    let rig = Rig::sized(cluster(1, 1), defaults(), DEVICE);
    rig.cluster.inject(Fault::hang().after_append());
    rig.send("once");
    rig.pass(secs(1));
    rig.simulation.block_on(join(rig.producer.suspend(secs(2)), rig.producer.suspend(HOUR)));
    assert_eq!(rig.simulation.elapsed(), secs(3));
    rig.producer.resume();
    assert_eq!((rig.flush(), rig.values()), (Ok(()), vec!["once".into()]));
}

#[test]
fn a_suspend_straight_after_a_resume_finishes() {
    let rig = Rig::sized(cluster(1, 1), defaults(), DEVICE);
    let toggling = async {
        for _ in 0..3 {
            rig.producer.resume();
            rig.producer.suspend(secs(1)).await;
        }
    };
    assert_eq!(rig.simulation.run_for(secs(1), toggling), Some(()));
}

#[test]
fn a_close_hands_back_what_is_undelivered_in_order() {
    for informed in [false, true] {
        let rig = Rig::sized(cluster(1, 1), defaults().batch_size(200), DEVICE);
        let values = numbered(20, 30);
        if informed {
            rig.deliver("first");
            rig.cluster.inject(Fault::hang());
        } else {
            rig.simulation.go_offline();
        }
        rig.send(&values[0]);
        rig.pass(secs(1));
        rig.simulation.go_offline();
        rig.send_all(&values[1..]);
        let undelivered = rig.simulation.block_on(rig.producer.close(secs(5))).unwrap_err();
        assert_eq!(undelivered.trouble().map(|trouble| trouble.cause()), Some(Cause::Unreachable));
        let records: Vec<_> = undelivered.batches().flat_map(|batch| batch.records()).collect();
        assert!(records.iter().map(|record| record.value().unwrap().to_vec()).eq(values.iter().map(String::as_bytes)));
        assert_eq!(records[0].outcome() == Outcome::Unknown(Cause::Closed), informed);
        assert_eq!(records[19].outcome(), Outcome::NotWritten(Cause::Closed));
    }
}

#[test]
fn a_close_while_suspended_hands_everything_back_at_once() {
    let rig = Rig::sized(cluster(1, 1), defaults(), DEVICE);
    rig.simulation.block_on(rig.producer.suspend(secs(1)));
    rig.send("saved");
    let closed = rig.simulation.run_for(ms(0), rig.producer.close(HOUR));
    assert_eq!(closed.unwrap().unwrap_err().failures().not_written, 1);
    assert_eq!(rig.simulation.stats().connects, 0);
}

#[test]
fn on_battery_one_wake_talks_to_one_partition_and_a_fleet_spreads_out() {
    let cluster = cluster(3, 6);
    let simulation = Simulation::new(&cluster);
    for device in numbered(30, 2) {
        let producer = simulation.producer_with(Config::battery(Cluster::BOOTSTRAP), DEVICE);
        (0..10).for_each(|_| producer.topic(TOPIC).unwrap().try_send(Record::new(&device)).unwrap());
        simulation.block_on(producer.close(HOUR)).unwrap();
    }
    let batches = cluster.batches();
    assert_eq!(batches.len(), 30);
    assert!(batches.iter().map(|batch| batch.partition).collect::<BTreeSet<_>>().len() >= 5);
}

#[test]
fn on_battery_the_back_off_grows_to_minutes_and_a_resume_ends_it() {
    let rig = Rig::sized(cluster(1, 1), Config::battery(Cluster::BOOTSTRAP), DEVICE);
    rig.deliver("a");
    rig.simulation.go_offline();
    rig.send("b");
    rig.pass(HOUR);
    let before = rig.simulation.stats().connects;
    rig.pass(HOUR);
    assert!((5..=16).contains(&(rig.simulation.stats().connects - before)), "{:?}", rig.simulation.stats());
    rig.simulation.go_online();
    rig.producer.resume();
    assert_eq!(rig.simulation.block_on(rig.producer.flush(ms(100))), Ok(()));
}

#[test]
fn a_table_that_is_too_small_says_what_to_raise_and_to_what() {
    let fails_with = |cluster, capacity| {
        let rig = Rig::sized(cluster, defaults(), capacity);
        rig.send("kept");
        let error = rig.simulation.block_on(rig.producer.flush(secs(1))).unwrap_err();
        assert!(matches!(error, Error::Kept(_)) && rig.outcomes().is_empty(), "{error}");
        error.to_string()
    };
    assert!(fails_with(cluster(1, 1), Capacity { name: 10, ..DEVICE }).contains("raise NAME to at least 12"));

    let rig = Rig::sized(cluster(1, 1), defaults(), Capacity { topics: 1, waits: 1, ..DEVICE });
    assert_eq!(rig.producer.topic("other").unwrap_err(), Error::TooSmall { size: Size::Topics, needed: 2 });
    let _held = rig.topic.try_send_tracked(Record::null());
    let second = rig.topic.try_send_tracked(Record::null());
    assert_eq!(second.unwrap_err(), Error::TooSmall { size: Size::Waits, needed: 2 });
}

#[test]
fn a_buffer_that_is_too_small_for_a_host_name_says_what_will_do() {
    let cluster = cluster(1, 1);
    cluster.move_broker(1, &format!("{}.test:9092", "x".repeat(200)));
    let capacity = Capacity { buffer: 128, name: 255, ..DEVICE };
    let rig = Rig::sized(cluster.clone(), defaults(), capacity);
    rig.send("kept");
    let mut flushed = rig.flush();
    assert!(flushed.is_err());
    // The first failure cannot see the name whole, so it may take a second to get the size right.
    for _ in 0..2 {
        let Err(Error::Kept(trouble)) = flushed else { break };
        let Cause::TooSmall { size: Size::Buffer, needed } = trouble.cause() else { break };
        let rig = Rig::sized(cluster.clone(), defaults(), Capacity { buffer: needed.into(), ..capacity });
        rig.send("again");
        flushed = rig.flush();
    }
    assert_eq!((flushed, cluster.values(TOPIC)), (Ok(()), vec!["again".into()]));
}
