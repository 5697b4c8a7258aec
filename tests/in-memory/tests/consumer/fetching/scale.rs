use batchling::consumer::Position;
use batchling_testkit::{Fault, ResponseError};

use super::*;

/// The longest that a record takes to arrive, and the most bytes that cross the network for it.
fn cost_of_a_record(partitions: i32, fetch_version: i16) -> (Duration, usize) {
    let cluster = Cluster::new(1).with_topic("t", partitions);
    cluster.cap_version(ApiKey::Fetch, fetch_version);
    let (simulation, producer) = start(&cluster);
    let mut consumer = simulation.consumer(&producer, Subscription::new("t").start_at(Position::Offset(0)));
    let traffic = || simulation.stats().bytes_sent + simulation.stats().bytes_received;
    simulation.advance(ms(600));
    let costs = [0, partitions / 2, partitions - 1].map(|partition| {
        simulation.advance(ms(20));
        let (written, bytes) = (simulation.elapsed(), traffic());
        cluster.append("t", partition, Foreign::of(["record"]));
        assert_eq!(simulation.block_on(consumer.next()).unwrap().unwrap().partition(), partition as u32);
        (simulation.elapsed() - written, traffic() - bytes)
    });
    costs.into_iter().max().unwrap()
}

#[test]
fn ten_thousand_quiet_partitions_add_no_latency_and_no_traffic() {
    let (latency, bytes) = cost_of_a_record(1, 13);
    let (with_many, bytes_with_many) = cost_of_a_record(10_000, 13);
    assert!(with_many == latency && bytes_with_many <= bytes, "{with_many:?} and {bytes_with_many} bytes");
    // A broker without sessions gets all of the partitions in each request.
    assert_eq!(cost_of_a_record(5000, 6).0, latency);
}

#[test]
fn neighbouring_partitions_with_backlogs_take_turns() {
    let cluster = Cluster::new(1).with_topic("t", 30);
    for partition in 10..13 {
        (0..40).for_each(|_| cluster.append("t", partition, Foreign::of(["x".repeat(900)])));
    }
    let (simulation, producer) = start(&cluster);
    let mut consumer = simulation.consumer(&producer, Subscription::new("t").fetch_max_bytes(1000));
    let mut counts = [0; 3];
    for _ in 0..30 {
        counts[simulation.block_on(consumer.next()).unwrap().unwrap().partition() as usize - 10] += 1;
    }
    assert_eq!(counts, [10; 3]);
}

#[test]
fn a_fetch_session_follows_pauses_seeks_elections_evictions_and_a_topic_that_is_made_again() {
    for version in [10, 13] {
        let cluster = Cluster::new(2).with_topic("t", 40).with_topic("u", 3);
        cluster.cap_version(ApiKey::Fetch, version);
        let (simulation, producer) = start(&cluster);
        let mut consumer = simulation.consumer(&producer, Subscription::new("t,u").fetch_wait(ms(5000)));
        let mut round = 0;
        let mut check = |consumer: &mut Consumer, events: &[&str], silent: &[i32]| {
            round += 1;
            let value = |partition| format!("round {round} on {partition:02}");
            (0..40).for_each(|partition| cluster.append("t", partition, Foreign::of([value(partition)])));
            let heard = (0..40).filter(|partition| !silent.contains(partition)).map(value);
            let expected = heard.chain(events.iter().map(|&event| event.into()));
            assert_eq!(sorted(history(&simulation, consumer)), sorted(expected.collect()));
        };
        check(&mut consumer, &[], &[]);
        assert!(cluster.requests().last().unwrap().bytes < 70, "a request lists no quiet partition");
        [("t", 4), ("t", 7), ("u", 0)].into_iter().for_each(|(topic, index)| consumer.pause(topic, index).unwrap());
        simulation.advance(ms(6000));
        check(&mut consumer, &[], &[4, 7]);
        [4, 7].into_iter().for_each(|partition| consumer.resume("t", partition).unwrap());
        consumer.seek("t", 9, Position::Offset(1)).unwrap();
        check(&mut consumer, &["round 2 on 04", "round 2 on 07", "round 2 on 09"], &[]);
        cluster.set_leader("t", 0, 2);
        cluster.inject(Fault::error(ResponseError::KafkaStorageError).on(ApiKey::Fetch).partition(11));
        check(&mut consumer, &[], &[]);
        cluster.evict_fetch_sessions();
        check(&mut consumer, &[], &[]);
        simulation.cut_after_receiving(300);
        check(&mut consumer, &[], &[]);
        if version == 13 {
            cluster.recreate_topic("t", 40);
            check(&mut consumer, &["[t made again]"], &[]);
        }
        assert_eq!(cluster.violations(), [""; 0]);
    }
}

#[test]
fn the_limits_of_a_fetch_are_those_that_are_set() {
    let cluster = Cluster::new(1).with_topic("t", 1);
    let (simulation, producer) = start(&cluster);
    let mut patient = simulation.consumer(&producer, Subscription::new("t").fetch_min_bytes(1000).fetch_wait(ms(5000)));
    simulation.advance(ms(100));
    append_each(&cluster, 0, &numbered("v", 10));
    assert!(simulation.block_on(patient.next_within(ms(4000))).is_err());
    assert_eq!(next(&simulation, &mut patient), Ok(Some("v0000".into())));
    drop(patient);
    for subscription in [Subscription::new("t").fetch_max_bytes(1), Subscription::new("t").partition_fetch_bytes(1)] {
        let before = requests(&cluster, ApiKey::Fetch);
        assert_eq!(drain(&simulation, &mut simulation.consumer(&producer, subscription.stop_at_end())).len(), 10);
        assert!(requests(&cluster, ApiKey::Fetch) - before >= 10, "each fetch brings one batch");
    }
}

#[test]
fn a_consumer_with_too_few_places_for_the_partitions_lets_a_task_rest_that_also_runs_the_runner() {
    let cluster = Cluster::new(1).with_topic("t", 2);
    let simulation = Simulation::new(&cluster);
    let (producer, mut runner) = simulation.producer_and_runner(config(), Capacity::host(4096));
    let memory = leak(ConsumerMemory::<200, 1>::new());
    let mut consumer = Consumer::new(&producer, Subscription::new("t"), memory).unwrap();
    let (transport, mut errors, mut polls) = (simulation.transport(), 0, 0);
    let application = async {
        while errors < 3 {
            assert!(matches!(consumer.next().await, Err(Error::TooSmall { .. })));
            errors += 1;
        }
    };
    let mut both = Box::pin(embassy_futures::select::select(runner.run_with(|| transport.clone()), application));
    simulation.block_on(std::future::poll_fn(|context| {
        polls += 1;
        assert!(polls < 1000, "the task spins");
        both.as_mut().poll(context)
    }));
}
