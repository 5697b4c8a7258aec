//! Links that drop, and brokers that move or die.

use crate::rig::*;
use batchling::{Capacity, Cause, Config, LinkState};
use batchling_testkit::{ApiKey, Fault, Outage, ResponseError};
use std::time::Duration;

#[test]
fn the_link_state_follows_the_connection() {
    let rig = Rig::new(cluster(1, 1), defaults());
    let state_after = |time| {
        rig.pass(time);
        rig.producer.link_state()
    };
    assert_eq!(state_after(secs(1)), LinkState::Idle);
    rig.send("a");
    assert_eq!(state_after(ms(1)), LinkState::Connecting);
    assert_eq!(state_after(secs(1)), LinkState::Connected);
    rig.simulation.go_offline();
    rig.send("b");
    assert_eq!(state_after(ms(20)), LinkState::Down);
    assert_eq!(rig.producer.trouble().map(|trouble| trouble.cause()), Some(Cause::Unreachable));
    rig.simulation.go_online();
    assert_eq!((state_after(secs(5)), rig.producer.trouble()), (LinkState::Connected, None));
}

#[test]
fn a_wait_that_times_out_names_the_kind_of_outage_and_the_address() {
    for (outage, limit, cause) in [
        (Outage::Refused, 60, Cause::Refused),
        (Outage::NameNotResolved, 60, Cause::NameNotResolved),
        (Outage::BlackHole, 5, Cause::StillConnecting),
        (Outage::BlackHole, 60, Cause::ConnectTimedOut),
    ] {
        let rig = Rig::new(cluster(1, 1), defaults());
        rig.simulation.set_outage_everywhere(outage);
        rig.send("stuck");
        assert_eq!(rig.obstacle(secs(limit)), cause);
        let error = rig.simulation.block_on(rig.producer.flush(ms(1))).unwrap_err();
        assert!(error.to_string().contains("kafka.test:9092"), "{error}");
    }
}

#[test]
fn an_advertised_address_that_cannot_be_reached_is_named_as_such() {
    let rig = Rig::new(cluster(1, 1), defaults());
    rig.cluster.advertise(1, "container-7f3a:9092");
    rig.send("stuck");
    for limit in [50, 1000, 60_000] {
        let error = rig.simulation.block_on(rig.producer.flush(ms(limit))).unwrap_err().to_string();
        assert!(error.contains("container-7f3a:9092 (the address that the broker advertises)"), "{error}");
    }
}

#[test]
fn each_bootstrap_address_is_tried() {
    let rig = Rig::new(cluster(2, 1), Config::new("gone.test,kafka-1.test:1,kafka-2.test"));
    rig.deliver("found");
    assert_eq!(rig.cluster.requests()[0].broker, 2);
}

#[test]
fn every_broker_can_move_to_a_new_address() {
    for capacity in [DEVICE, GATEWAY] {
        let rig = Rig::sized(cluster(3, 3), defaults(), capacity);
        for round in 0..3 {
            rig.send_all(&numbered(3, 1));
            assert_eq!(rig.simulation.block_on(rig.producer.flush(secs(5))), Ok(()));
            (1..=3).for_each(|broker| rig.cluster.move_broker(broker, &format!("new-{round}-{broker}.test:9093")));
        }
        assert_eq!(rig.spread(), [3; 3]);
    }
}

#[test]
fn retries_back_off_with_jitter_up_to_the_limit() {
    let rig = Rig::new(cluster(1, 1), defaults());
    rig.cluster.inject(Fault::error(ResponseError::NotEnoughReplicas).times(12));
    rig.deliver("late");
    let produces = rig.cluster.requests().into_iter().filter(|request| request.api == ApiKey::Produce);
    let times: Vec<_> = produces.map(|request| request.at).collect();
    let pauses: Vec<Duration> = times.windows(2).map(|pair| pair[1].duration_since(pair[0]).unwrap() - ms(2)).collect();
    for (pause, full) in pauses.iter().zip([100, 200, 400, 800].into_iter().chain([1000; 8])) {
        assert!((ms(full) * 3 / 4..=ms(full)).contains(pause), "{pauses:?}");
    }
    assert!(pauses[4..].iter().any(|pause| *pause != pauses[4]));
}

#[test]
fn an_outage_costs_about_one_attempt_a_second_for_each_peer() {
    for (capacity, informed) in
        [(DEVICE, false), (DEVICE, true), (GATEWAY, true), (Capacity { brokers: 1, ..DEVICE }, true)]
    {
        let rig = Rig::sized(cluster(3, 3), defaults(), capacity);
        let rig = if informed { rig.informed() } else { rig };
        rig.simulation.go_offline();
        rig.fill(50);
        rig.pass(secs(100));
        let stats = rig.simulation.stats();
        assert!((90..550).contains(&stats.connects) && stats.polls < 3 * stats.connects, "{stats:?}");
    }
}

#[test]
fn a_throttled_connection_is_left_alone_and_not_timed_out() {
    let rig = Rig::new(cluster(1, 1), defaults().request_timeout(secs(2)));
    rig.cluster.set_throttle(secs(10));
    rig.deliver("a");
    let before = rig.simulation.stats();
    rig.send("b");
    rig.pass(secs(9));
    assert_eq!(rig.simulation.stats().bytes_sent, before.bytes_sent);
    assert_eq!(rig.simulation.block_on(rig.producer.flush(secs(2))), Ok(()));
    assert_eq!((rig.simulation.stats().connects, rig.cluster.batches().len()), (before.connects, 2));
}

#[test]
fn an_idle_close_is_routine() {
    let rig = Rig::new(cluster(1, 1), defaults());
    rig.cluster.set_idle_limit(secs(60));
    rig.deliver("a");
    rig.pass(secs(61));
    assert_eq!((rig.producer.link_state(), rig.producer.trouble()), (LinkState::Idle, None));
    rig.send("b");
    assert_eq!(rig.simulation.block_on(rig.producer.flush(ms(20))), Ok(()));
    assert_eq!(rig.values(), ["a", "b"]);
}

#[test]
fn a_connection_that_died_silently_is_replaced() {
    // After a short rest it takes a timeout to find out. After a long one the connection is not even tried.
    for (rest, limit) in [(secs(10), secs(31)), (secs(240), ms(20))] {
        let rig = Rig::new(cluster(1, 1), defaults());
        rig.deliver("a");
        rig.simulation.half_open_connections();
        rig.pass(rest);
        rig.send("b");
        assert_eq!(rig.simulation.block_on(rig.producer.flush(limit)), Ok(()));
        assert_eq!(rig.values(), ["a", "b"]);
    }
}

#[test]
fn a_write_that_stalls_is_timed_out() {
    let rig = Rig::new(cluster(1, 1), defaults().acks(batchling::Acks::None));
    rig.deliver("a");
    rig.simulation.stall_after_sending(10);
    rig.send("b");
    assert_eq!(rig.obstacle(secs(31)), Cause::NoReply);
}

#[test]
fn a_cut_at_any_byte_loses_and_repeats_nothing() {
    let undisturbed = Rig::new(cluster(1, 1), defaults());
    undisturbed.deliver("only");
    let stats = undisturbed.simulation.stats();
    for byte in 0..stats.bytes_sent + stats.bytes_received {
        let rig = Rig::sized(cluster(1, 1), defaults(), DEVICE);
        match byte.checked_sub(stats.bytes_sent) {
            None => rig.simulation.cut_after_sending(byte),
            Some(byte) => rig.simulation.cut_after_receiving(byte),
        }
        rig.deliver("only");
        assert_eq!(rig.values(), ["only"], "cut at {byte}");
    }
}

/// The longest that a record for a healthy broker takes, while others wait for a dead one.
fn delay_beside_a_dead_broker(config: Config, capacity: Capacity, outage: Outage) -> Duration {
    let rig = Rig::sized(cluster(5, 5), config, capacity).informed();
    rig.simulation.set_outage(&rig.cluster.address(2), outage);
    rig.send_to(1, "stuck");
    let delays = [0, 2, 3, 4].into_iter().cycle().take(100).map(|partition| {
        rig.pass(secs(7));
        let began = rig.simulation.elapsed();
        let receipt = rig.topic.try_send_tracked(batchling::Record::new("healthy").partition(partition)).unwrap();
        rig.simulation.block_on(receipt).unwrap();
        rig.simulation.elapsed() - began
    });
    delays.max().unwrap()
}

#[test]
fn a_dead_broker_does_not_stall_the_partitions_of_others() {
    for outage in [Outage::Unreachable, Outage::BlackHole] {
        let delay = delay_beside_a_dead_broker(defaults(), GATEWAY, outage);
        assert!(delay < ms(50), "{outage:?}: {delay:?}");
    }
}

#[test]
fn a_silent_broker_holds_the_only_socket_for_one_timeout_at_a_time() {
    let delay = delay_beside_a_dead_broker(defaults(), Capacity { brokers: 5, ..DEVICE }, Outage::BlackHole);
    assert!(delay < secs(11), "{delay:?}");
}

#[test]
fn the_back_off_of_a_dead_broker_does_not_hold_up_brokers_that_are_not_in_the_table() {
    let config = defaults().reconnect_backoff(secs(60), secs(600));
    let delay = delay_beside_a_dead_broker(config, DEVICE, Outage::Unreachable);
    assert!(delay < ms(100), "{delay:?}");
}

#[test]
fn retries_get_through_a_network_that_forgets_connections_sooner_than_they_pause() {
    let rig = Rig::with(cluster(1, 1), Config::battery("kafka-1.test"), |simulation, config| {
        let (producer, mut runner) = simulation.producer_and_runner(config, DEVICE);
        // It reads only for a reply, so to it an idle close is silent.
        let modem = simulation.turn_taking_transport();
        simulation.spawn(async move { runner.run(modem).await });
        producer
    });
    rig.cluster.set_idle_limit(secs(20));
    rig.cluster.inject(Fault::disconnect().times(8));
    rig.deliver("through");
}

#[test]
fn a_firmware_keeps_its_own_address_under_test() {
    let cluster = cluster(3, 1);
    cluster.add_alias("kafka.example:9092");
    let rig = Rig::sized(cluster, Config::new("kafka.example:9092"), DEVICE);
    rig.deliver("reading");
    assert_eq!(rig.values(), ["reading"]);
}
