mod dead_letters;
mod errors;
mod host;
mod random;
mod workers;

use batchling::consumer::{HandlerError, Listener, ListenerMemory, Retries};
use batchling::{Cause, ErrorCode, Header, Record};
use batchling_testkit::{Fault, Foreign, ResponseError};

use crate::*;

fn cluster() -> Cluster {
    Cluster::new(1).with_topic("t", 2).with_topic("t-dlt", 2)
}

fn member() -> Subscription {
    Subscription::new("t").group("g")
}

#[derive(Default)]
struct Log {
    calls: Vec<(String, Duration)>,
    errors: Vec<Error>,
}

impl Log {
    fn times(&self, value: &str) -> Vec<Duration> {
        self.calls.iter().filter(|call| call.0 == value).map(|call| call.1).collect()
    }

    /// Runs a handler that fails `bad..`, and gives up on `fatal..`.
    fn run(&mut self, simulation: &Simulation, listener: &mut Listener, time: Duration) {
        let mut handler = async |record: Received<'_>| {
            self.calls.push((text(record), simulation.elapsed()));
            match text(record) {
                value if value.starts_with("bad") => Err(HandlerError::retry("it is bad")),
                value if value.starts_with("fatal") => Err(HandlerError::give_up("it is hopeless")),
                _ => Ok(()),
            }
        };
        simulation.run_for(time, async {
            while let Err(error) = listener.run(&mut handler).await {
                self.errors.push(error);
            }
        });
    }
}

fn run(simulation: &Simulation, listener: &mut Listener) -> Log {
    let mut log = Log::default();
    log.run(simulation, listener, MINUTE);
    log
}

#[test]
fn bad_records_on_two_partitions_each_get_their_own_count() {
    for is_device in [false, true] {
        let cluster = cluster();
        (0..2).for_each(|n| cluster.append("t", n, Foreign::of([format!("bad{n}"), format!("good{n}")])));
        let (simulation, producer) = start(&cluster);
        let retries = Retries::new().attempts(15);
        let mut listener = if is_device {
            let (producer, subscription) =
                (simulation.producer_with(config(), DEVICE), Subscription::new("t").commit_as("g"));
            Listener::new(&producer, subscription, retries, leak(ListenerMemory::<256, 2>::new())).unwrap()
        } else {
            simulation.listener(&producer, member(), retries)
        };
        let log = run(&simulation, &mut listener);
        for n in 0..2 {
            let (bad, good) = (log.times(&format!("bad{n}")), log.times(&format!("good{n}")));
            assert_eq!((bad.len(), good.len(), cluster.committed("g", "t", n)), (15, 1, Some(2)));
            assert_eq!(log.calls.iter().rfind(|call| call.0.ends_with(&n.to_string())).unwrap().0, format!("good{n}"));
        }
        assert_eq!((cluster.values("t-dlt"), log.errors), (vec!["bad0".into(), "bad1".into()], vec![]));
    }
}

#[test]
fn another_partition_keeps_flowing_and_does_not_reset_the_count() {
    let cluster = cluster();
    cluster.append("t", 0, Foreign::of(["bad"]));
    let (simulation, producer) = start(&cluster);
    let (traffic, clock) = (cluster.clone(), simulation.clock());
    simulation.spawn(async move {
        for _ in 0..100 {
            clock.sleep(ms(50)).await;
            traffic.append("t", 1, Foreign::of(["good"]));
        }
    });
    let retries = Retries::new().attempts(3).backoff(ms(1000), ms(1000));
    let log = run(&simulation, &mut simulation.listener(&producer, member(), retries));
    let (bad, good) = (log.times("bad"), log.times("good"));
    assert_eq!((bad.len(), good.len(), cluster.values("t-dlt")), (3, 100, vec!["bad".into()]));
    assert!(bad.windows(2).all(|pair| (ms(750)..ms(1020)).contains(&(pair[1] - pair[0]))), "{bad:?}");
    assert!(good.windows(2).all(|pair| pair[1] - pair[0] < ms(60)), "{good:?}");
}

#[test]
fn by_default_there_are_ten_attempts_and_a_hopeless_record_gets_one() {
    let cluster = cluster();
    cluster.append("t", 0, Foreign::of(["bad", "fatal", "good"]));
    let (simulation, producer) = start(&cluster);
    let log = run(&simulation, &mut simulation.listener(&producer, Subscription::new("t"), Retries::new()));
    assert_eq!(["bad", "fatal", "good"].map(|value| log.times(value).len()), [10, 1, 1]);
    assert_eq!(cluster.values("t-dlt"), ["bad", "fatal"]);
    assert!(log.times("good")[0] < ms(8000));
}

#[test]
fn a_dead_letter_that_cannot_be_written_holds_its_partition_and_is_reported() {
    for (refusal, code) in [
        (ResponseError::TopicAuthorizationFailed, ErrorCode::TOPIC_AUTHORIZATION_FAILED),
        (ResponseError::NotEnoughReplicas, ErrorCode::NOT_ENOUGH_REPLICAS),
    ] {
        let cluster = cluster();
        cluster.append("t", 0, Foreign::of(["first", "bad", "after"]));
        cluster.inject(Fault::error(refusal).topic("t-dlt").always());
        let (simulation, producer) = start(&cluster);
        let mut listener = simulation.listener(&producer, member(), Retries::new().attempts(2));
        let mut log = run(&simulation, &mut listener);
        cluster.append("t", 0, Foreign::of(["later"]));
        cluster.append("t", 1, Foreign::of(["elsewhere"]));
        log.run(&simulation, &mut listener, MINUTE);
        assert_eq!(["bad", "later", "elsewhere"].map(|value| log.times(value).len()), [2, 0, 1]);
        assert_eq!(cluster.committed("g", "t", 0), Some(1));
        let stuck = Error::DeadLetter { partition: 0, offset: 1, cause: Cause::Broker(code) };
        assert!((10..200).contains(&log.errors.len()) && log.errors.iter().all(|&it| it == stuck), "{:?}", log.errors);

        cluster.clear_faults();
        log.run(&simulation, &mut listener, MINUTE);
        assert_eq!(["bad", "after", "later"].map(|value| log.times(value).len()), [2, 1, 1]);
        assert_eq!((cluster.values("t-dlt"), cluster.committed("g", "t", 0)), (vec!["bad".into()], Some(4)));
    }
}

#[test]
fn a_missing_dead_letter_topic_is_named_and_one_with_fewer_partitions_serves() {
    let cluster = Cluster::new(1).with_topic("t", 2);
    cluster.append("t", 1, Foreign::of(["fatal", "after"]));
    let (simulation, producer) = start(&cluster);
    let mut listener = simulation.listener(&producer, member(), Retries::new().dead_letter_suffix(".DLT"));
    let log = run(&simulation, &mut listener);
    let cause = Cause::Broker(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION);
    assert_eq!((log.calls.len(), log.errors.last()), (1, Some(&Error::DeadLetter { partition: 1, offset: 0, cause })));
    cluster.create_topic("t.DLT", 1);
    assert_eq!(run(&simulation, &mut listener).times("after").len(), 1);
    assert_eq!((cluster.values("t.DLT"), simulation.block_on(producer.flush(MINUTE))), (vec!["fatal".into()], Ok(())));
}

#[test]
fn a_record_is_skipped_only_when_that_is_asked_for() {
    let cluster = cluster();
    cluster.append("t", 0, Foreign::of(["bad", "good"]));
    let (simulation, producer) = start(&cluster);
    let log = run(&simulation, &mut simulation.listener(&producer, member(), Retries::new().attempts(3).then_skip()));
    assert_eq!((log.calls.len(), cluster.values("t-dlt").len(), cluster.committed("g", "t", 0)), (4, 0, Some(2)));
    for retries in [Retries::new().attempts(0), Retries::new().dead_letter_topic("t")] {
        assert!(matches!(
            Listener::with_heap(simulation.consumer(&producer, member()), retries),
            Err(Error::Config(_))
        ));
    }
}

#[test]
fn a_dead_letter_has_springs_headers() {
    let cluster = cluster();
    cluster.append("t", 1, Foreign::of(["good", "fatal"]).key("k").header("own", "kept"));
    let (simulation, producer) = start(&cluster);
    simulation.advance(MINUTE);
    run(&simulation, &mut simulation.listener(&producer, member(), Retries::new()));
    let (original, letter) = (cluster.records("t").remove(1), cluster.records("t-dlt").remove(0));
    assert_eq!((letter.partition, &letter.key, &letter.value), (1, &original.key, &original.value));
    assert!(letter.timestamp > original.timestamp + 59_000);
    let expected: [(&str, &[u8]); 9] = [
        ("own", b"kept"),
        ("kafka_dlt-exception-fqcn", b"&str"),
        ("kafka_dlt-exception-message", b"it is hopeless"),
        ("kafka_dlt-original-topic", b"t"),
        ("kafka_dlt-original-partition", &[0, 0, 0, 1]),
        ("kafka_dlt-original-offset", &[0, 0, 0, 0, 0, 0, 0, 1]),
        ("kafka_dlt-original-timestamp", &original.timestamp.to_be_bytes()),
        ("kafka_dlt-original-timestamp-type", b"CreateTime"),
        ("kafka_dlt-original-consumer-group", b"g"),
    ];
    assert_eq!(letter.headers, expected.map(|(name, value)| (name.into(), Some(value.into()))));
}

#[test]
fn twenty_rounds_of_dead_letters_leave_one_exception_cut_at_a_whole_character() {
    let cluster = Cluster::new(1);
    (0..=20).for_each(|round| cluster.create_topic(&format!("t{round}"), 1));
    let (simulation, producer) = start(&cluster);
    let from_spring = [Header::new("kafka_dlt-exception-stacktrace", "at .."), Header::new("own", "kept")];
    producer.topic("t0").unwrap().try_send(Record::new("value").key("key").headers(&from_spring)).unwrap();
    simulation.block_on(producer.flush(MINUTE)).unwrap();
    for round in 0..20 {
        let retries = Retries::new().dead_letter_topic(format!("t{}", round + 1));
        let mut listener =
            simulation.listener(&producer, Subscription::new(format!("t{round}")).stop_at_end(), retries);
        simulation.block_on(listener.run(async |_| Err(HandlerError::give_up("€".repeat(3414))))).unwrap();
    }
    let mut consumer = simulation.consumer(&producer, Subscription::new("t20"));
    let letter = simulation.block_on(consumer.next()).unwrap().unwrap();
    let count = |prefix| letter.headers().filter(|header| header.name.starts_with(prefix)).count();
    assert_eq!(["kafka_dlt-exception-", "kafka_dlt-original-topic", "own"].map(count), [2, 20, 1]);
    assert_eq!(letter.header("kafka_dlt-exception-message"), Some("€".repeat(341).as_bytes()));
    assert_eq!((letter.key(), letter.value()), (Some(&b"key"[..]), Some(&b"value"[..])));
}

#[test]
fn a_slow_handler_keeps_its_membership_and_one_that_is_cancelled_gets_its_record_again() {
    let cluster = cluster();
    cluster.append("t", 0, Foreign::of(["slow", "next"]));
    let (simulation, producer) = start(&cluster);
    let mut listener = simulation.listener(&producer, member().max_poll_interval(30 * MINUTE), Retries::new());
    assert!(simulation.run_for(20 * MINUTE, listener.run(async |_| std::future::pending().await)).is_none());
    assert_eq!(cluster.committed("g", "t", 0), Some(0));
    let log = run(&simulation, &mut listener);
    assert_eq!((["slow", "next"].map(|value| log.times(value).len()), cluster.rebalances("g")), ([1, 1], 1));
}

#[test]
fn a_count_outlasts_rebalances() {
    let cluster = cluster();
    cluster.append("t", 0, Foreign::of(["bad"]));
    let (simulation, producer) = start(&cluster);
    let (visitors, clock) = (simulation.producer(config()), simulation.clock());
    simulation.spawn(async move {
        for _ in 0..10 {
            let subscription = Subscription::new("t-dlt").group("g");
            let _visitor = Consumer::new(&visitors, subscription, leak(ConsumerMemory::<256, 2>::new())).unwrap();
            clock.sleep(ms(4000)).await;
        }
    });
    let log = run(&simulation, &mut simulation.listener(&producer, member(), Retries::new().attempts(25)));
    assert_eq!((log.calls.len(), cluster.values("t-dlt").len()), (25, 1));
    assert!(cluster.rebalances("g") > 5);
}

#[test]
fn a_dead_letter_that_is_refused_is_reported_at_once_and_written_once() {
    for discards in [false, true] {
        let cluster = cluster();
        cluster.append("t", 0, Foreign::of(["fatal", "after"]));
        cluster.inject(Fault::error(ResponseError::TopicAuthorizationFailed).topic("t-dlt").times(5));
        let simulation = Simulation::new(&cluster);
        let producer = simulation.producer(config().discard_refused(discards));
        let (mut listener, mut log) = (simulation.listener(&producer, member(), Retries::new()), Log::default());
        log.run(&simulation, &mut listener, ms(500));
        let cause = Cause::Broker(ErrorCode::TOPIC_AUTHORIZATION_FAILED);
        assert_eq!(log.errors.first(), Some(&Error::DeadLetter { partition: 0, offset: 0, cause }));
        assert!(cluster.committed("g", "t", 0).is_none_or(|offset| offset == 0));
        log.run(&simulation, &mut listener, MINUTE);
        assert_eq!((cluster.values("t-dlt"), cluster.committed("g", "t", 0)), (vec!["fatal".into()], Some(2)));
    }
}
