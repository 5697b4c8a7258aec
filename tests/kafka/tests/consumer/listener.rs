use std::collections::BTreeSet;
use std::time::Duration;

use batchling_kafka::{shared, wait_for};
use batchling_std::Header;
use batchling_std::consumer::{HandlerError, Listener, Retries, Subscription};

use crate::*;

type Letter = (u32, Option<Vec<u8>>, String, Vec<(String, Option<Vec<u8>>)>);

/// The partition, key, value and headers of each dead letter, but for those about the exception.
fn letters(kafka: &Kafka, topic: &str) -> Vec<Letter> {
    let letter = |stored: batchling_kafka::Stored| {
        let mut content = stored.content;
        content.headers.retain(|header| !header.0.starts_with("kafka_dlt-exception-"));
        (stored.partition, content.key, String::from_utf8(content.value.unwrap()).unwrap(), content.headers)
    };
    Vec::from_iter(BTreeSet::from_iter(kafka.read_back(topic).map(letter)))
}

#[test]
fn a_bad_record_on_each_of_two_partitions_gets_fifteen_attempts_and_the_dead_letter_that_spring_would_send() {
    let kafka = shared();
    let topic = kafka.new_topic(2, &[]);
    let (ours, springs) = (format!("{topic}-ours"), format!("{topic}-dlt"));
    [&ours, &springs].iter().for_each(|topic| kafka.create_topic(topic, 2, &[]));
    let producer = Producer::connect(kafka.bootstrap()).unwrap();
    for (partition, value) in [(0, "bad 0"), (0, "good 0"), (1, "first"), (1, "bad 1"), (1, "good 1")] {
        let headers = [Header::new("trace", value)];
        producer
            .topic(&topic)
            .unwrap()
            .send(Record::new(value).key("k").headers(&headers).partition(partition))
            .unwrap();
    }
    producer.flush(PATIENCE).unwrap();

    // It commits nothing, so that Spring reads the same records under the same group's name.
    let subscription = Subscription::new(&topic).group(&topic).commit_interval(Duration::MAX).stop_at_end();
    let retries = Retries::new().attempts(15).dead_letter_suffix("-ours");
    let (mut listener, mut calls) = (Listener::new(&producer, subscription, retries).unwrap(), [vec![], vec![]]);
    let handle = |record: Received<'_>| {
        calls[record.partition() as usize].push(text(record));
        if text(record).starts_with("bad") { Err(HandlerError::retry("it is bad")) } else { Ok(()) }
    };
    listener.run(handle).unwrap();
    assert_eq!(kafka.end_offsets(&ours), [1, 1], "the run ends only after its dead letters");
    listener.close(PATIENCE).unwrap();
    assert_eq!(calls[0], [&["bad 0"; 15][..], &["good 0"]].concat());
    assert_eq!(calls[1], [&["first"][..], &["bad 1"; 15], &["good 1"]].concat());

    let _spring = Program::java("Recover", &kafka, &[&topic, &topic]);
    kafka.wait_for_records(&springs, 2);
    let letters_of_ours = letters(&kafka, &ours);
    assert_eq!((kafka.end_offsets(&ours), letters_of_ours[0].3.len()), (vec![1, 1], 7));
    assert_eq!(letters_of_ours, letters(&kafka, &springs));
}

#[test]
fn a_tenth_of_dead_letters_beside_idle_partitions_fetches_each_record_once() {
    const RECORDS: u64 = 20_000;
    let kafka = shared();
    let topic = kafka.new_topic(3, &[]);
    kafka.create_topic(&format!("{topic}-dlt"), 3, &[]);
    let producer = Producer::connect(kafka.bootstrap()).unwrap();
    let busy = producer.topic(&topic).unwrap();
    (0..RECORDS).for_each(|_| busy.send(Record::new(&[b'v'; 100]).partition(0)).unwrap());
    producer.flush(PATIENCE).unwrap();
    let retries = Retries::new().attempts(2).backoff(Duration::ZERO, Duration::ZERO);
    let mut listener =
        Listener::new(&producer, Subscription::new(&topic).group(&topic).stop_at_end(), retries).unwrap();
    listener.run(|record| if record.offset() % 10 == 9 { Err("it is bad".into()) } else { Ok(()) }).unwrap();
    listener.close(PATIENCE).unwrap();
    let metrics = listener.monitor().metrics();
    assert_eq!((metrics.records, metrics.dead_letters), (RECORDS, RECORDS / 10));
    assert_eq!(kafka.end_offsets(&format!("{topic}-dlt")), [RECORDS / 10, 0, 0]);
    assert_eq!(kafka.committed(&topic, &topic, 0), Some(RECORDS));
}

#[test]
fn a_record_that_only_just_fits_its_topic_gets_a_dead_letter_with_fewer_headers() {
    let (kafka, limit) = (shared(), [("max.message.bytes", "2000")]);
    let topic = kafka.new_topic(1, &limit);
    kafka.create_topic(&format!("{topic}-dlt"), 1, &limit);
    let values = ["x".repeat(1740), "y".repeat(1920)];
    values.iter().for_each(|value| write_to(&kafka, &topic, 0, value));
    let mut listener = Listener::connect(kafka.bootstrap(), Subscription::new(&topic).stop_at_end()).unwrap();
    listener.run(|_| Err(HandlerError::give_up("it is hopeless"))).unwrap();
    let letters = letters(&kafka, &format!("{topic}-dlt"));
    assert_eq!(
        Vec::from_iter(letters.iter().map(|letter| (&letter.2, letter.3.len()))),
        [(&values[0], 3), (&values[1], 0)]
    );
}

/// Kills a listener so many times, each after a random number of records, and then lets one finish.
fn survive(mode: &str, kills: usize) {
    let kafka = shared();
    let topic = kafka.new_topic(3, &[]);
    let dead_letters = format!("{topic}-dlt");
    kafka.create_topic(&dead_letters, 3, &[]);
    let values = (0..kills * 120).map(|number| format!("{} {number}", if number % 25 == 7 { "bad" } else { "good" }));
    let values = Vec::from_iter(values);
    write(&kafka, &topic, &values);
    let (bad, good): (BTreeSet<_>, BTreeSet<_>) = values.iter().cloned().partition(|value| value.starts_with("bad"));
    let program = std::env::var("CARGO_BIN_EXE_mortal-listener").unwrap();
    let start = || Program::start(Command::new(&program).args([kafka.bootstrap(), &topic, mode]));

    let (mut random, mut handled) = (fastrand::Rng::with_seed(7), Vec::new());
    for _ in 0..kills {
        let listener = start();
        handled.extend((0..random.usize(1..100)).map_while(|_| listener.lines.recv_timeout(PATIENCE).ok()));
        thread::sleep(Duration::from_micros(random.u64(..5000)));
        handled.extend(listener.kill());
    }
    let last = start();
    wait_for("every good record", || {
        handled.extend(last.lines.try_iter());
        (BTreeSet::from_iter(handled.clone()) == good).then_some(())
    });
    let letters = wait_for("every dead letter", || {
        let letters =
            read_to_end(Consumer::connect(kafka.bootstrap(), Subscription::new(&dead_letters).stop_at_end()).unwrap());
        (BTreeSet::from_iter(letters.clone()) == bad).then_some(letters)
    });
    let repeats = handled.len() + letters.len() - values.len();
    println!(
        "killed {kills} times ({mode}): {} records, {} of them bad, none missed, {repeats} repeated",
        values.len(),
        bad.len()
    );
}

#[test]
fn a_listener_that_is_killed_at_random_misses_no_record() {
    survive("alone", 25);
}

#[test]
fn a_listener_on_threads_that_is_killed_at_random_misses_no_record() {
    survive("threads", 15);
}

#[test]
fn a_groups_listener_that_is_killed_at_random_misses_no_record() {
    survive("group", 5);
}
