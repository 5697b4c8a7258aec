//! Links that are slow, limited or throttled. All times are virtual, so the figures do not depend on the machine.

use crate::rig::*;
use batchling::{Capacity, Cause, Config, Memory, Outcome, Record};
use batchling_testkit::{ApiKey, Cluster, Fault, Outage};
use std::collections::BTreeSet;

/// The most that Event Hubs takes in one request.
const EVENT_HUBS_LIMIT: usize = 1_046_528;

fn slow(cluster: Cluster, speed: u64) -> Rig {
    let rig = Rig::sized(cluster, defaults(), SERVER);
    rig.simulation.set_uplink(speed);
    rig.simulation.set_latency(ms(25));
    rig
}

/// Delivers `values` once each, and gives the percentage of the link that they used.
fn share_of_link(rig: &Rig, speed: u64, values: &[String]) -> u64 {
    let began = rig.simulation.elapsed();
    rig.send_all(values);
    rig.flush().unwrap();
    rig.assert_stored_once(values);
    let bytes: usize = values.iter().map(String::len).sum();
    bytes as u64 * 100_000 / (speed * (rig.simulation.elapsed() - began).as_millis() as u64)
}

fn largest_request(rig: &Rig) -> usize {
    rig.cluster.requests().iter().map(|request| request.bytes).chain(rig.cluster.oversized_requests()).max().unwrap()
}

#[test]
fn a_backlog_drains_at_the_speed_of_a_slow_link() {
    for (speed, brokers, partitions) in [(20_000, 1, 6), (20_000, 3, 6), (8_000, 1, 1), (2_000, 3, 6)] {
        let share = share_of_link(&slow(cluster(brokers, partitions), speed), speed, &numbered(1500, 1000));
        assert!(share >= 85, "{share}% of {speed} B/s, to {brokers} brokers and {partitions} partitions");
    }
}

#[test]
fn large_records_go_at_the_speed_of_a_slow_link() {
    for brokers in [1, 3] {
        let values: Vec<String> = ["a", "b", "c"].map(|letter| letter.repeat(900_000)).into();
        let share = share_of_link(&slow(cluster(brokers, 3), 20_000), 20_000, &values);
        assert!(share >= 85, "{share}% of the link, to {brokers} brokers");
    }
}

#[test]
fn one_large_record_gets_through_a_very_slow_link() {
    for unsent_is_lost in [false, true] {
        let (rig, values) = (slow(cluster(1, 1), 2_000), ["before".into(), "x".repeat(900_000), "after".into()]);
        rig.simulation.set_unsent_bytes_lost(unsent_is_lost);
        rig.send_all(&values);
        rig.flush().unwrap();
        assert!(rig.values() == values, "unsent bytes lost: {unsent_is_lost}");
    }
}

#[test]
fn a_link_that_turns_slow_under_large_requests_still_carries_every_record_once() {
    for unsent_is_lost in [false, true] {
        let (rig, values) = (Rig::sized(cluster(1, 4), defaults(), SERVER), numbered(4000, 1000));
        rig.send_all(&values[..2500]);
        rig.flush().unwrap();
        rig.simulation.set_uplink(4_000);
        rig.simulation.set_unsent_bytes_lost(unsent_is_lost);
        rig.send_all(&values[2500..]);
        rig.flush().unwrap();
        rig.assert_stored_once(&values);
    }
}

#[test]
fn requests_start_small_and_grow_fast_on_a_fast_link() {
    let rig = Rig::sized(cluster(1, 6), defaults(), SERVER);
    rig.simulation.set_latency(ms(25));
    rig.send_all(&numbered(3000, 1000));
    rig.flush().unwrap();
    let requests = rig.cluster.requests().into_iter().filter(|request| request.api == ApiKey::Produce);
    let sizes: Vec<usize> = requests.map(|request| request.bytes).collect();
    assert!(sizes[0] <= 20_000 && sizes.len() <= 30 && largest_request(&rig) >= 250_000, "{sizes:?}");
}

/// A link with a round trip of 200 ms, and no limit on its speed.
fn far(partitions: i32, config: Config, capacity: Capacity) -> Rig {
    let rig = Rig::sized(cluster(1, partitions), config, capacity);
    rig.simulation.set_latency(ms(100));
    rig
}

/// The most requests that were in flight on a [`far`] link, and the most batches of one partition.
fn most_in_flight(rig: &Rig) -> (usize, usize) {
    let requests = Vec::from_iter(rig.cluster.requests().into_iter().filter(|it| it.api == ApiKey::Produce));
    let in_flight = requests.iter().map(|first| {
        let together = requests.iter().filter(|it| (first.at..first.at + ms(200)).contains(&it.at));
        let batches = together.clone().flat_map(|it| &it.batches);
        (together.count(), batches.filter(|it| it.partition == first.batches[0].partition).count())
    });
    in_flight.fold((0, 0), |most, now| (most.0.max(now.0), most.1.max(now.1)))
}

fn largest_batch(rig: &Rig) -> usize {
    rig.cluster.batches().iter().filter(|batch| batch.appended).map(|batch| batch.bytes).max().unwrap()
}

/// Each request holds one batch, of one record.
fn small_requests() -> Config {
    defaults().batch_size(0).max_request_size(200)
}

#[test]
fn a_far_link_gets_five_batches_of_each_partition_unless_requests_are_limited() {
    for (partitions, config, capacity, expected) in [
        (6, small_requests(), SERVER, 30),
        (20, small_requests(), SERVER, 61),
        (6, small_requests().max_in_flight(5), SERVER, 5),
        (6, small_requests(), Memory::<64, 8>::CAPACITY, 5),
    ] {
        let (rig, values) = (far(partitions, config, capacity), numbered(400, 80));
        rig.send_all(&values);
        rig.flush().unwrap();
        rig.assert_stored_once(&values);
        let (requests, batches) = most_in_flight(&rig);
        assert!(requests == expected && batches <= 5, "{requests} requests for {expected}, and {batches} batches");
    }
}

#[test]
fn a_far_link_that_is_cut_with_many_requests_in_flight_repeats_nothing() {
    let (rig, values) = (far(6, small_requests(), SERVER), numbered(400, 80));
    rig.send_all(&values);
    rig.pass_until(|| rig.requests(ApiKey::Produce) >= 150);
    rig.simulation.cut_connections();
    rig.flush().unwrap();
    rig.assert_stored_once(&values);
    assert!(rig.cluster.batches().iter().filter(|batch| !batch.appended).count() > 5, "few batches were in doubt");
}

#[test]
fn a_far_link_that_is_slow_gets_no_more_than_five_requests() {
    let (rig, values) = (far(6, small_requests(), SERVER), numbered(200, 80));
    rig.simulation.set_uplink(1000);
    rig.send_all(&values);
    for _ in 0..200 {
        let sent = rig.simulation.stats().bytes_sent;
        assert!(sent <= 200 + (rig.outcomes().len() + 5) * 250, "{sent} bytes for {}", rig.outcomes().len());
        rig.pass(ms(200));
    }
}

#[test]
fn batches_grow_on_a_far_link_as_far_as_the_settings_and_the_topic_allow() {
    let values = numbered(240, 50_000);
    for (config, topic_limit, expected) in [
        (defaults(), 1 << 20, 950_000..1_000_000),
        (defaults().batch_size(256 << 10), 1 << 20, 250_000..256 << 10),
        (defaults(), 300_000, 250_000..300_000),
    ] {
        let rig = far(1, config, Capacity::host(6 << 20));
        rig.cluster.set_max_message_bytes(topic_limit);
        rig.send_all(&values);
        rig.flush().unwrap();
        rig.assert_stored_once(&values);
        assert!(
            expected.contains(&largest_batch(&rig)) && largest_request(&rig) <= 1_000_000,
            "{}",
            largest_batch(&rig)
        );
        let rejected = rig.cluster.batches().iter().filter(|batch| batch.error.is_some()).count();
        assert!(rejected <= 10, "{rejected} batches were rejected");
    }
}

#[test]
fn on_a_far_link_a_small_batch_behind_a_large_one_waits_an_eighth_of_a_round_trip_unless_it_is_flushed() {
    let (rig, values) = (far(1, defaults(), SERVER), numbered(60, 50_000));
    rig.send_all(&values);
    rig.flush().unwrap();
    for (ahead, is_flushed, expected) in [(6, false, 25), (6, true, 0), (1, false, 5)] {
        rig.send_all(&values[..ahead]);
        rig.pass(ms(10));
        let arrives_at_once = rig.simulation.now() + ms(100);
        rig.send("small");
        if !is_flushed {
            rig.pass(ms(50));
        }
        rig.flush().unwrap();
        assert_eq!(rig.cluster.requests().last().unwrap().at, arrives_at_once + ms(expected));
    }
}

#[test]
fn bytes_that_only_a_send_buffer_has_taken_do_not_put_off_a_timeout() {
    let rig = slow(cluster(1, 1), 20_000);
    rig.deliver("first");
    rig.simulation.set_outage_everywhere(Outage::BlackHole);
    for value in numbered(32, 100) {
        rig.send(&value);
        rig.pass(secs(1));
    }
    assert_eq!(rig.producer.trouble().map(|trouble| trouble.cause()), Some(Cause::NoReply));
}

#[test]
fn default_requests_stay_within_a_million_bytes() {
    let (rig, values) = (Rig::sized(cluster(1, 12), defaults(), SERVER), numbered(6000, 1000));
    rig.cluster.set_max_request_bytes(EVENT_HUBS_LIMIT);
    rig.cluster.inject(Fault::delay(ms(1200)).on(ApiKey::ApiVersions).always());
    rig.send_all(&values);
    rig.flush().unwrap();
    rig.assert_stored_once(&values);
    assert!(largest_request(&rig) <= 1_000_000, "{}", largest_request(&rig));
}

#[test]
fn a_record_that_needs_more_than_a_million_bytes_goes_alone() {
    let rig = Rig::sized(cluster(1, 2), defaults(), SERVER);
    rig.cluster.set_max_request_bytes(EVENT_HUBS_LIMIT);
    let values = ["a".repeat(1_040_000), "b".repeat(10_000)];
    rig.send_all(&values);
    rig.flush().unwrap();
    rig.assert_stored_once(&values);
    assert_eq!(rig.cluster.oversized_requests(), [0; 0]);
}

#[test]
fn requests_shrink_until_a_peer_stops_hanging_up() {
    for (limit, partitions) in [(100_000, 6), (100_000, 1), (4_000, 1)] {
        let (rig, values) = (Rig::sized(cluster(1, partitions), defaults(), SERVER), numbered(1000, 1000));
        rig.cluster.set_max_request_bytes(limit);
        rig.send_all(&values);
        rig.flush().unwrap();
        rig.assert_stored_once(&values);
        let (cuts, served) = (rig.cluster.oversized_requests().len(), rig.requests(ApiKey::Produce));
        assert!(cuts <= 20 + served / 4, "{cuts} cuts for {served} requests within {limit} bytes");
    }
}

#[test]
fn a_batch_in_doubt_is_resent_as_it_was() {
    let (rig, values) = (Rig::sized(cluster(1, 1), defaults(), SERVER).informed(), numbered(14, 1000));
    rig.cluster.inject(Fault::disconnect().after_append().times(3));
    rig.send_all(&values);
    rig.flush().unwrap();
    let batches = rig.cluster.batches();
    let shapes: BTreeSet<_> = batches.iter().map(|it| (it.producer_id, it.epoch, it.sequence, it.records)).collect();
    assert_eq!((batches.len(), shapes.len()), (4, 1), "{batches:?}");
    rig.assert_stored_once(&values);
}

#[test]
fn a_written_batch_that_no_longer_fits_the_link_is_not_written_again() {
    let (rig, values) = (Rig::sized(cluster(1, 1), defaults(), SERVER).informed(), numbered(14, 1000));
    rig.cluster.inject(Fault::disconnect().after_append());
    rig.send_all(&values);
    rig.pass_until(|| !rig.values().is_empty());
    rig.cluster.set_max_request_bytes(4_000);
    rig.flush().unwrap();
    rig.assert_stored_once(&values);
}

#[test]
fn a_fault_that_recurs_stays_in_trouble() {
    for (fault, cause) in [(Fault::disconnect(), Cause::Disconnected), (Fault::hang(), Cause::NoReply)] {
        let rig = Rig::new(cluster(1, 1), defaults());
        rig.cluster.inject(fault.always());
        rig.send("stuck");
        rig.pass_until(|| rig.producer.trouble().is_some());
        for _ in 0..1000 {
            assert_eq!(rig.producer.trouble().map(|trouble| trouble.cause()), Some(cause));
            rig.pass(ms(97));
        }
        rig.cluster.clear_faults();
        rig.flush().unwrap();
        assert_eq!(rig.producer.trouble(), None);
    }
}

#[test]
fn a_quota_is_named_as_throttling_and_costs_no_connection() {
    let (rig, values) = (Rig::sized(cluster(1, 6), defaults(), SERVER), numbered(3000, 1000));
    rig.cluster.set_quota(20_000);
    rig.send_all(&values);
    rig.pass(secs(5));
    let connects = rig.simulation.stats().connects;
    for _ in 0..6 {
        assert_eq!(rig.obstacle(secs(10)), Cause::Throttled);
    }
    rig.flush().unwrap();
    rig.assert_stored_once(&values);
    assert_eq!(rig.simulation.stats().connects, connects);
}

#[test]
fn with_expiry_an_overloaded_link_stays_full_of_records_that_arrive() {
    for unsent_is_lost in [false, true] {
        let rig = Rig::sized(cluster(1, 6), defaults().expiry(secs(10)), SERVER);
        rig.simulation.set_uplink(20_000);
        rig.simulation.set_latency(ms(25));
        rig.simulation.set_unsent_bytes_lost(unsent_is_lost);
        // Twice the link's speed for 100 s, in which it can carry 2,000 of these.
        for value in numbered(4000, 1000) {
            rig.topic.try_send(Record::new(&value)).unwrap();
            rig.pass(ms(25));
        }
        let delivered = rig.outcomes().iter().filter(|(_, outcome)| matches!(outcome, Outcome::Delivered(_))).count();
        let connects = rig.simulation.stats().connects;
        assert!(delivered >= 1700 && connects <= 3, "{delivered} records over {connects} connections");
    }
}
