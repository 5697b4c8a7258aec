use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use batchling_kafka::{shared, wait_for};
use batchling_std::consumer::{Position, Subscription};
use batchling_std::{Config, Error, Properties};

use crate::*;

/// One of our members, on a thread.
struct Member {
    values: Receiver<String>,
    leave: Box<dyn FnOnce()>,
}

impl Member {
    fn join(kafka: &Kafka, topic: &str) -> Self {
        let mut consumer =
            Consumer::connect(kafka.bootstrap(), Subscription::new(topic.to_owned()).group(topic.to_owned())).unwrap();
        let (stopper, (sender, values)) = (consumer.stopper(), mpsc::channel());
        let reading = thread::spawn(move || {
            while let Some(record) = consumer.next().unwrap() {
                sender.send(text(record)).unwrap();
            }
            consumer.close(PATIENCE).unwrap();
        });
        let leave = move || {
            stopper.stop();
            reading.join().unwrap();
        };
        Self { values, leave: Box::new(leave) }
    }

    fn leave(self, seen: &mut Vec<String>) {
        (self.leave)();
        seen.extend(self.values.iter());
    }
}

/// Waits until all of the members are getting records, which takes a rebalance that each has a share of.
fn until_all_read(members: &[&Receiver<String>], seen: &mut Vec<String>) {
    let mut rounds = 0;
    wait_for("every member to get records", || {
        let before = Vec::from_iter(members.iter().map(|values| Vec::from_iter(values.try_iter())));
        rounds += usize::from(before.iter().all(|values| !values.is_empty()));
        seen.extend(before.concat());
        (rounds == 5).then_some(())
    });
}

#[test]
fn a_group_rebalances_between_our_members_and_javas_and_misses_no_record() {
    let kafka = shared();
    let topic = kafka.new_topic(6, &[]);
    let (producer, writing) = (Producer::connect(kafka.bootstrap()).unwrap(), Arc::new(AtomicBool::new(true)));
    let (output, goes_on) = (producer.topic(&topic).unwrap(), writing.clone());
    let writer = thread::spawn(move || {
        let numbers = (0..).take_while(|_| goes_on.load(Relaxed)).inspect(|_| thread::sleep(Duration::from_millis(5)));
        numbers.inspect(|number: &u32| output.send(Record::new(&format!("value {number}"))).unwrap()).count()
    });
    let (mut java, mut seen) = (Program::java("Member", &kafka, &[&topic, &topic]), Vec::new());

    // The oldest member leads: first ours, and then Java's.
    let first = Member::join(&kafka, &topic);
    until_all_read(&[&first.values], &mut seen);
    java.press_enter();
    until_all_read(&[&first.values, &java.lines], &mut seen);
    first.leave(&mut seen);
    let [second, third] = [(); 2].map(|()| Member::join(&kafka, &topic));
    until_all_read(&[&second.values, &third.values, &java.lines], &mut seen);
    java.press_enter();
    second.leave(&mut seen);
    until_all_read(&[&third.values], &mut seen);

    writing.store(false, Relaxed);
    let written = BTreeSet::from_iter(numbered("value", writer.join().unwrap()));
    producer.close(PATIENCE).unwrap();
    wait_for("every record", || {
        seen.extend(third.values.try_iter().chain(java.lines.try_iter()));
        (BTreeSet::from_iter(seen.clone()) == written).then_some(())
    });
    third.leave(&mut seen);
    println!("rebalancing with Java: {} records, none missed, {} repeated", written.len(), seen.len() - written.len());
    let rest = Subscription::new(&topic).group(&topic).stop_at_end();
    assert_eq!(read_to_end(Consumer::connect(kafka.bootstrap(), rest).unwrap()), [""; 0], "all is committed");
}

#[test]
fn a_member_keeps_its_partitions_through_a_record_that_takes_longer_than_its_session() {
    let kafka = shared();
    let topic = kafka.new_topic(1, &[]);
    write(&kafka, &topic, &numbered("value", 2));
    let subscription = Subscription::new(&topic).group(&topic).session_timeout(Duration::from_secs(6)).stop_at_end();
    let mut consumer = Consumer::connect(kafka.bootstrap(), subscription).unwrap();
    assert_eq!(consumer.next_within(PATIENCE).unwrap().map(text).unwrap(), "value 0");
    thread::sleep(Duration::from_secs(14));
    consumer.commit(PATIENCE).unwrap();
    assert_eq!(read_to_end(consumer), ["value 1"]);
}

#[test]
fn a_group_that_starts_at_the_end_reads_an_added_partition_from_its_start() {
    let kafka = shared();
    let topic = kafka.new_topic(1, &[]);
    write_to(&kafka, &topic, 0, "old");
    let member = Subscription::new(&topic).group(&topic).start_at(Position::Latest);
    let config = Config::new(kafka.bootstrap().to_owned()).metadata_max_age(Duration::from_secs(1));
    let producer = Producer::builder(config).connect().unwrap();
    let mut running = Consumer::new(&producer, member.clone()).unwrap();
    let mut first_from = |partition| {
        wait_for("a record", || {
            write_to(&kafka, &topic, partition, "later");
            let mut records = std::iter::from_fn(|| {
                let record = running.next_within(Duration::from_millis(200)).ok()??;
                Some((record.partition(), text(record)))
            });
            records.find(|record| record.0 == partition).map(|record| record.1)
        })
    };
    assert_eq!(first_from(0), "later");
    // The member must not see the partition before it holds a record.
    futures_lite::future::block_on(producer.core().suspend(PATIENCE));
    kafka.grow_topic(&topic, 2);
    write_to(&kafka, &topic, 1, "first");
    producer.core().resume();
    assert_eq!(first_from(1), "first");
    running.close(PATIENCE).unwrap();

    kafka.grow_topic(&topic, 3);
    write_to(&kafka, &topic, 2, "between runs");
    let mut rest = read_to_end(Consumer::connect(kafka.bootstrap(), member.stop_at_end()).unwrap());
    rest.retain(|value| value != "later");
    assert_eq!(rest, ["between runs"]);
}

#[test]
fn a_member_that_closes_during_its_first_join_holds_nobody_up() {
    // The broker waits a minute for a member that has gone without leaving.
    const LESS_THAN_A_STALL: Duration = Duration::from_secs(45);
    let kafka = shared();
    let topic = kafka.new_topic(2, &[]);
    write_to(&kafka, &topic, 0, "held");
    let member = Subscription::new(&topic).group(&topic).session_timeout(PATIENCE);
    let mut founder = Consumer::connect(kafka.bootstrap(), member.clone()).unwrap();
    // The record in its hand keeps the rebalance open for ten seconds.
    assert_eq!(founder.next_within(PATIENCE).unwrap().map(text).unwrap(), "held");
    let mut visitor = Consumer::connect(kafka.bootstrap(), member).unwrap();
    assert!(matches!(visitor.next_within(Duration::from_secs(2)), Err(Error::TimedOut(_))));
    visitor.close(PATIENCE).unwrap();
    assert_eq!(founder.commit(PATIENCE), Ok(()), "the close did not wait for the rebalance");

    // By then a heartbeat has told it of the rebalance.
    assert!(matches!(founder.next_within(Duration::from_secs(4)), Err(Error::TimedOut(_))));
    (0..2).for_each(|partition| write_to(&kafka, &topic, partition, "new"));
    (0..2).for_each(|_| assert_eq!(founder.next_within(LESS_THAN_A_STALL).unwrap().map(text).unwrap(), "new"));
}

#[test]
fn a_consumer_honours_its_producers_properties() {
    let kafka = shared();
    let topic = kafka.new_topic(1, &[]);
    write_to(&kafka, &topic, 0, "old");
    let mut properties = Properties::new();
    properties.set("bootstrap.servers", kafka.bootstrap()).unwrap();
    properties.load_text("auto.offset.reset=latest\nenable.auto.commit=false").unwrap();
    let producer = properties.builder().unwrap().connect().unwrap();
    let member = Subscription::new(&topic).group(&topic).stop_at_end();
    assert_eq!(read_to_end(Consumer::new(&producer, member.clone()).unwrap()), [""; 0]);
    assert_eq!(read_to_end(Consumer::connect(kafka.bootstrap(), member).unwrap()), ["old"], "nothing was committed");
}
