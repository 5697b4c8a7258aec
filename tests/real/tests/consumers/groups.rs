use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use batchling_real::{shared, wait_for};
use batchling_std::consumer::Subscription;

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
