use batchling::{Cause, ErrorCode, LinkState, Record};
use batchling_testkit::{ApiKey, Fault, ResponseError};

use super::*;

#[test]
fn records_and_bytes_are_counted_by_outcome() {
    let (cluster, sim, producer) = start(config().batch_size(1061).discard_refused(true), HOST);
    let topic = producer.topic("t").unwrap();
    let send = |count| (0..count).for_each(|_| topic.try_send(Record::new(&[0; 43])).unwrap());
    sim.block_on(topic.partitions(PATIENCE)).unwrap();

    cluster.inject(Fault::error(ResponseError::NotEnoughReplicas).on(ApiKey::Produce).times(2));
    send(10);
    assert_eq!(producer.metrics().pending(), 10);
    let started = sim.elapsed();
    sim.block_on(producer.flush(PATIENCE)).unwrap();
    let latency = sim.elapsed() - started;
    cluster.inject(Fault::error(ResponseError::TopicAuthorizationFailed).on(ApiKey::Produce));
    send(3);
    sim.block_on(producer.flush(PATIENCE)).unwrap_err();
    cluster.inject(Fault::error(ResponseError::UnknownServerError).on(ApiKey::Produce));
    send(2);
    sim.block_on(producer.flush(PATIENCE)).unwrap_err();

    // Each record takes 7 bytes beside its value.
    let metrics = producer.metrics();
    let volumes = [metrics.delivered, metrics.not_written, metrics.unknown, metrics.sent];
    let counts = volumes.map(|volume| (volume.records, volume.bytes, volume.batches));
    assert_eq!(counts, [(10, 500, 1), (3, 150, 1), (2, 100, 1), (35, 1750, 5)]);
    assert_eq!((metrics.accepted, metrics.pending(), metrics.retries), (15, 0, 2));
    assert_eq!(metrics.batch_fill(), 0.5);
    assert!(latency > Duration::from_millis(100));
    assert_eq!((metrics.mean_latency(), metrics.latency_max_millis.into()), (latency, latency.as_millis()));
    assert_eq!((metrics.pool.used, metrics.pool.peak, metrics.link), (0, 4096, LinkState::Connected));
}

#[test]
fn the_oldest_record_ages_wherever_it_waits() {
    let holds: [fn(&Cluster, &Simulation); 4] = [
        |_, sim| sim.go_offline(),
        |cluster, _| cluster.inject(Fault::hang().always()),
        |cluster, _| cluster.deny_writes("t"),
        |cluster, _| cluster.set_leader("t", 0, None),
    ];
    for capacity in [DEVICE, HOST] {
        for hold in holds {
            let (cluster, sim, producer) = start(config(), capacity);
            let topic = producer.topic("t").unwrap();
            hold(&cluster, &sim);
            sim.advance(Duration::from_secs(5));
            assert_eq!(producer.metrics().oldest_age_millis, 0);
            for waited in [20_000, 40_000] {
                topic.try_send(Record::new("1")).unwrap();
                sim.advance(Duration::from_secs(20));
                assert_eq!(producer.metrics().oldest_age_millis, waited);
            }
            sim.go_online();
            cluster.clear_faults();
            cluster.allow("t");
            cluster.set_leader("t", 0, 1);
            sim.advance(PATIENCE);
            assert_eq!((values(&cluster).len(), producer.metrics().oldest_age_millis), (2, 0));
        }
    }
}

#[test]
fn throttled_time_grows_with_the_clock_and_counts_overlapping_pauses_once() {
    let cluster = Cluster::new(3).with_topic("t", 3);
    let sim = Simulation::new(&cluster);
    let producer = sim.producer(config());
    let send_to_each_broker = || {
        let topic = producer.topic("t").unwrap();
        (0..3).for_each(|partition| topic.try_send(Record::new("1").partition(partition)).unwrap());
        sim.block_on(producer.flush(PATIENCE)).unwrap();
    };
    send_to_each_broker();
    assert_eq!(producer.metrics().throttled_millis, 0);
    cluster.set_throttle(Duration::from_secs(3));
    send_to_each_broker();
    for throttled in [1000, 2000, 3000, 3000] {
        sim.advance(Duration::from_secs(1));
        assert_eq!(producer.metrics().throttled_millis, throttled);
    }
}

#[test]
fn each_topic_has_its_own_counts_and_its_refusal() {
    let (cluster, sim, producer) = start(config(), HOST);
    cluster.create_topic("u", 2);
    cluster.inject(Fault::error(ResponseError::InvalidRecord).topic("u"));
    for (name, count) in [("t", 3), ("u", 1), ("missing", 2)] {
        (0..count).for_each(|_| producer.topic(name).unwrap().try_send(Record::new("1")).unwrap());
    }
    let counts = || {
        let topics = producer.topic_metrics();
        Vec::from_iter(
            topics.map(|it| (it.name().to_owned(), it.delivered.records, it.not_written.records, it.refusal)),
        )
    };
    sim.advance(Duration::from_secs(20));
    let unknown = Some(Cause::Broker(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION));
    assert_eq!(counts(), [("t".into(), 3, 0, None), ("u".into(), 0, 1, None), ("missing".into(), 0, 0, unknown)]);
    cluster.create_topic("missing", 1);
    sim.advance(Duration::from_secs(20));
    assert_eq!(counts()[2], ("missing".into(), 2, 0, None));
}

#[test]
fn a_forgotten_topic_takes_its_counts_with_it() {
    let (cluster, sim, producer) = start(config(), HOST);
    cluster.auto_create_topics(1);
    for number in 0..200 {
        producer.topic(&format!("t{number}")).unwrap().try_send(Record::new("1")).unwrap();
        sim.block_on(producer.flush(PATIENCE)).unwrap();
    }
    assert_eq!(Vec::from_iter(producer.topic_metrics().map(|topic| topic.delivered.records)), [1; 64]);
    assert!(producer.topic_metrics().any(|topic| topic.name() == "t199"));
    assert_eq!(producer.metrics().delivered.records, 200);
}
