use batchling::{Acks, LinkState};

use super::*;

/// Sends a numbered record every 100 ms, and checks that each is in the log once and in order.
fn steady_load(cluster: &Cluster, simulation: &Simulation, producer: &Producer, seconds: usize) {
    let topic = producer.topic("t").unwrap();
    for number in 0..seconds * 10 {
        simulation.block_on(topic.send(Record::new(&format!("{number:04}")))).unwrap();
        simulation.advance(Duration::from_millis(100));
    }
    assert_eq!(simulation.block_on(producer.flush(PATIENCE)), Ok(()));
    simulation.advance(Duration::from_secs(1));
    let records = cluster.records("t");
    assert_eq!(records.len(), seconds * 10);
    assert!(records.is_sorted_by(|a, b| (a.partition, &a.value) < (b.partition, &b.value)));
    assert_eq!(cluster.violations(), [""; 0]);
}

#[test]
fn five_second_sessions_are_renewed_in_place_under_a_minute_of_load() {
    for sasl in credentials(PASSWORD, TOKEN) {
        let cluster = sasl_cluster(3);
        cluster.set_session_lifetime(Duration::from_secs(5));
        let simulation = Simulation::new(&cluster);
        simulation.set_latency(Duration::from_millis(40));
        // With no retries, a request that met an ended session would fail its records.
        steady_load(&cluster, &simulation, &simulation.producer(config(sasl).retries(0)), 60);
        assert!(simulation.stats().connects <= 4, "{:?}", simulation.stats());
        assert!((3 * 12..=3 * 16).contains(&count(&cluster, ApiKey::SaslHandshake)));
    }
}

#[test]
fn renewal_loses_nothing_under_acks_0() {
    let cluster = sasl_cluster(3);
    cluster.set_session_lifetime(Duration::from_secs(5));
    let simulation = Simulation::new(&cluster);
    steady_load(&cluster, &simulation, &simulation.producer(config(sasl::plain(USER, PASSWORD)).acks(Acks::None)), 30);
}

#[test]
fn sessions_too_short_to_renew_get_new_connections() {
    let cluster = sasl_cluster(1);
    cluster.set_session_lifetime(Duration::from_millis(700));
    let simulation = Simulation::new(&cluster);
    steady_load(&cluster, &simulation, &simulation.producer(config(sasl::plain(USER, PASSWORD)).retries(0)), 10);
    assert_eq!(count(&cluster, ApiKey::SaslHandshake), simulation.stats().connects);
}

#[test]
fn a_throttled_connection_is_renewed_too() {
    let cluster = sasl_cluster(1);
    cluster.set_session_lifetime(Duration::from_secs(5));
    cluster.set_throttle(Duration::from_secs(7));
    let simulation = Simulation::new(&cluster);
    steady_load(&cluster, &simulation, &simulation.producer(config(sasl::plain(USER, PASSWORD))), 30);
}

#[test]
fn an_idle_producer_sets_no_timer_and_renews_when_it_next_sends() {
    let cluster = sasl_cluster(1);
    cluster.set_session_lifetime(Duration::from_secs(5));
    let simulation = Simulation::new(&cluster);
    let producer = simulation.producer(config(sasl::plain(USER, PASSWORD)).retries(0));
    send(&simulation, &producer).unwrap();
    simulation.advance(Duration::from_secs(1));
    let before = simulation.stats();
    simulation.advance(Duration::from_secs(100));
    assert_eq!((simulation.stats().polls, before.pending_timers), (before.polls, 0));

    producer.topic("t").unwrap().try_send(Record::new("value")).unwrap();
    for _ in 0..20 {
        simulation.advance(Duration::from_millis(1));
        assert_eq!(producer.link_state(), LinkState::Connected);
    }
    assert_eq!((cluster.records("t").len(), simulation.stats().connects), (2, before.connects));
}

#[test]
fn a_member_of_a_group_reads_each_record_once_across_renewals() {
    let cluster = sasl_cluster(3);
    cluster.set_session_lifetime(Duration::from_secs(5));
    let simulation = Simulation::new(&cluster);
    let producer = simulation.producer(config(sasl::plain(USER, PASSWORD)));
    let mut consumer = simulation.consumer(&producer, batchling::consumer::Subscription::new("t").group("g"));
    let connects = Vec::from_iter((0..30).map(|number| {
        let value = number.to_string();
        producer.topic("t").unwrap().try_send(Record::new(&value)).unwrap();
        let received = simulation.block_on(consumer.next_within(PATIENCE)).unwrap().unwrap();
        assert_eq!(received.value(), Some(value.as_bytes()));
        simulation.advance(Duration::from_secs(1));
        simulation.stats().connects
    }));
    assert_eq!(connects[5], connects[29], "no session ended: {connects:?}");
    assert_eq!(cluster.violations(), [""; 0]);
}
