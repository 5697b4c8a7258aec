//! Whatever an outcome callback or a partitioner does, the producer goes on.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::mpsc::channel;
use std::sync::{Arc, Barrier, Mutex};

use batchling_std::{Error, LinkState, Record, Topic, partitioner};

use crate::support::{PATIENCE, wait_until};
use crate::{Broker, numbers, topic};

/// Sends "0", and gives what `callback` made of a handle on the same producer when that record was settled.
fn in_a_callback<T: Send + 'static>(broker: &Broker, callback: fn(&Topic) -> T) -> (Topic, T) {
    let (slot, (report, reports)) = (Arc::new(Mutex::new(None)), channel());
    let handle = Arc::clone(&slot);
    let topic = topic(broker.builder().configure(|config| {
        config.on_outcome(move |_| {
            if let Some(topic) = handle.lock().unwrap().take() {
                report.send(callback(&topic)).unwrap();
            }
        })
    }));
    *slot.lock().unwrap() = Some(topic.clone());
    topic.send(Record::new("0")).unwrap();
    (topic, reports.recv_timeout(PATIENCE).unwrap())
}

#[test]
fn a_callback_can_send() {
    let broker = Broker::start();
    let (_topic, receipt) = in_a_callback(&broker, |topic| {
        topic.try_send(Record::new("1")).unwrap();
        topic.send(Record::new("2")).unwrap();
        topic.send_tracked(Record::new("3")).unwrap()
    });
    assert_eq!(receipt.wait().unwrap().offset, Some(3));
    assert_eq!(broker.values(), numbers(4));
}

#[test]
fn a_callback_that_would_wait_for_its_own_producer_is_told_so() {
    let broker = Broker::start();
    let (topic, (errors, accepted)) = in_a_callback(&broker, |topic| {
        let receipt = topic.send_tracked(Record::new("")).unwrap();
        let accepted = 2 + (0..).take_while(|_| topic.try_send(Record::new("")).is_ok()).count();
        let errors = [
            topic.send(Record::new("")).err(),
            topic.send(Record::new(&[0; 5000])).err(),
            topic.producer().flush(PATIENCE).err(),
            topic.producer().topic("other").unwrap().partitions(PATIENCE).err(),
            receipt.wait().err(),
        ];
        (errors, accepted)
    });
    assert_eq!(errors, [Some(Error::WouldDeadlock); 5]);
    topic.producer().close(PATIENCE).unwrap();
    assert_eq!(broker.values().len(), accepted);
}

#[test]
fn a_close_in_a_callback_panics_but_goes_on() {
    let broker = Broker::start();
    let (topic, panicked) = in_a_callback(&broker, |topic| {
        topic.send(Record::new("1")).unwrap();
        catch_unwind(AssertUnwindSafe(|| topic.producer().close(PATIENCE))).is_err()
    });
    assert!(panicked);
    wait_until("it has closed", || topic.producer().link_state() == LinkState::Closed);
    assert_eq!(broker.values(), numbers(2));
}

#[test]
fn a_callback_can_wait_for_another_producer() {
    let (broker, other_broker) = (Broker::start(), Broker::start());
    let other = topic(other_broker.builder());
    let forward = move |_: &batchling_std::Settled<'_>| _ = other.send_tracked(Record::new("0")).unwrap().wait();
    let topic = topic(broker.builder().configure(|config| config.on_outcome(forward)));
    topic.send_tracked(Record::new("0")).unwrap().wait().unwrap();
    assert_eq!(other_broker.values(), numbers(1));
}

#[test]
fn records_are_accepted_while_a_callback_blocks() {
    let (broker, turns) = (Broker::start(), Arc::new(Barrier::new(2)));
    let once = Mutex::new(Some(Arc::clone(&turns)));
    let block = move |_: &batchling_std::Settled<'_>| {
        if let Some(turns) = once.lock().unwrap().take() {
            turns.wait();
            turns.wait();
        }
    };
    let topic = topic(broker.builder().configure(|config| config.on_outcome(block)));
    topic.send(Record::new("0")).unwrap();
    turns.wait();
    numbers(100)[1..].iter().for_each(|value| topic.send(Record::new(value)).unwrap());
    turns.wait();
    topic.producer().flush(PATIENCE).unwrap();
    assert_eq!(broker.values(), numbers(100));
}

#[test]
fn a_callback_that_panics_costs_no_record_and_no_page() {
    let broker = Broker::start();
    let topic = topic(broker.builder().configure(|config| config.on_outcome(|_| resume_unwind(Box::new(())))));
    let receipts = Vec::from_iter(numbers(3000).iter().map(|value| topic.send_tracked(Record::new(value)).unwrap()));
    topic.producer().flush(PATIENCE).unwrap();
    assert!(receipts.into_iter().map(|receipt| receipt.wait().unwrap().offset).eq((0..3000).map(Some)));
    assert_eq!(topic.producer().pool_usage().used, 0);
}

#[test]
fn a_partitioner_that_panics_fails_only_its_own_send() {
    let broker = Broker::start();
    let topic = topic(broker.builder().configure(|config| {
        config.partitioner(|record| match record.get_key() {
            Some(_) => resume_unwind(Box::new(())),
            None => partitioner::murmur2(record),
        })
    }));
    assert!(catch_unwind(AssertUnwindSafe(|| topic.send(Record::new("lost").key("bad")))).is_err());
    topic.send(Record::new("0")).unwrap();
    drop(topic);
    assert_eq!(broker.values(), numbers(1));
}

#[test]
fn a_callback_can_drop_the_last_handle() {
    let (broker, slot) = (Broker::stopped(), Arc::new(Mutex::new(None::<Topic>)));
    let handle = Arc::clone(&slot);
    let topic = topic(broker.builder().configure(|config| {
        config.on_outcome(move |_| {
            if let Some(last) = handle.lock().unwrap().take() {
                last.send(Record::new("1")).unwrap();
            }
        })
    }));
    topic.send(Record::new("0")).unwrap();
    *slot.lock().unwrap() = Some(topic);
    broker.cluster.start_broker(1);
    wait_until("the producer has freed its callback", || Arc::strong_count(&slot) == 1);
    assert_eq!(broker.values(), numbers(2));
}
