//! The handles cross threads, and their futures run anywhere without blocking.

use std::pin::pin;

use batchling_std::{Builder, Error, Producer, Receipt, Record, Topic, Undelivered};
use futures_lite::future::{block_on, poll_once};

use crate::support::PATIENCE;
use crate::{BRIEF, Broker, TOPIC, numbers, topic};

const RECORDS: usize = 2000;

const _: () = {
    const fn shared<T: Clone + Send + Sync + 'static>() {}
    const fn sent<T: Send + Sync + 'static>() {}
    shared::<(Builder, Producer, Topic, Error)>();
    sent::<(Receipt, Undelivered)>();
};

/// Makes, uses and drops a producer, and awaits each kind of future. It sends more than the pool holds.
async fn use_every_future(builder: Builder) {
    let producer = builder.connect().unwrap();
    let topic = producer.topic(TOPIC).unwrap();
    assert_eq!(topic.partitions_async(PATIENCE).await, Ok(1));
    let values = numbers(RECORDS);
    let first = topic.send_tracked_async(Record::new(&values[0])).await.unwrap();
    let mut second = topic.send_tracked_async(Record::new(&values[1])).await.unwrap();
    for value in &values[2..] {
        topic.send_async(Record::new(value).key(&[0; 20])).await.unwrap();
    }
    assert_eq!(first.await.unwrap().offset, Some(0));
    assert_eq!(second.within(PATIENCE).await.unwrap().offset, Some(1));
    producer.flush_async(PATIENCE).await.unwrap();
    producer.close_async(PATIENCE).await.unwrap();
}

fn assert_delivers(run: impl FnOnce(Builder)) {
    let broker = Broker::start();
    run(broker.builder());
    assert_eq!(broker.values(), numbers(RECORDS));
}

#[test]
fn on_tokio_with_one_thread_and_no_drivers() {
    let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
    assert_delivers(|builder| runtime.block_on(use_every_future(builder)));
}

#[test]
fn on_tokio_with_many_threads() {
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build().unwrap();
    assert_delivers(|builder| runtime.block_on(runtime.spawn(use_every_future(builder))).unwrap());
}

#[test]
fn on_smols_executor() {
    let executor = async_executor::Executor::new();
    assert_delivers(|builder| block_on(executor.run(executor.spawn(use_every_future(builder)))));
}

#[test]
fn on_a_bare_thread() {
    assert_delivers(|builder| block_on(use_every_future(builder)));
}

#[test]
fn blocking_calls_work_inside_a_runtime() {
    let (broker, runtime) = (Broker::start(), tokio::runtime::Builder::new_current_thread().build().unwrap());
    runtime.block_on(async {
        let topic = topic(broker.builder());
        topic.send_tracked(Record::new("0")).unwrap().wait().unwrap();
        topic.send(Record::new("1")).unwrap();
    });
    assert_eq!(broker.values(), numbers(2));
}

#[test]
fn futures_yield_while_they_wait_and_can_be_dropped() {
    fn is_pending(future: impl Future + Send) -> bool {
        block_on(poll_once(future)).is_none()
    }
    let broker = Broker::stopped();
    let topic = topic(broker.builder());
    let mut receipt = topic.send_tracked(Record::new("kept")).unwrap();
    let accepted = 1 + (0..).take_while(|_| topic.try_send(Record::new("kept")).is_ok()).count();

    assert!(is_pending(topic.send_async(Record::new("withdrawn"))));
    assert!(is_pending(topic.send_async(Record::new(&[0; 5000]))));
    assert!(is_pending(topic.send_tracked_async(Record::new("withdrawn"))));
    assert!(is_pending(topic.partitions_async(PATIENCE)));
    assert!(is_pending(receipt.within(PATIENCE)) && is_pending(&mut receipt));
    assert!(is_pending(topic.producer().flush_async(PATIENCE)));
    assert!(is_pending(topic.producer().close_async(PATIENCE)));

    broker.cluster.start_broker(1);
    topic.producer().close(PATIENCE).unwrap();
    assert_eq!(broker.values(), vec!["kept"; accepted]);
    assert_eq!(receipt.wait().unwrap().offset, Some(0));
}

#[test]
fn a_future_wakes_the_thread_that_polled_it_last() {
    let broker = Broker::stopped();
    let topic = topic(broker.builder());
    topic.send(Record::new("0")).unwrap();
    let mut flush = pin!(topic.producer().flush_async(PATIENCE));
    assert!(block_on(poll_once(&mut flush)).is_none());
    std::thread::scope(|scope| {
        let elsewhere = scope.spawn(|| block_on(flush));
        std::thread::sleep(BRIEF);
        broker.cluster.start_broker(1);
        assert_eq!(elsewhere.join().unwrap(), Ok(()));
    });
}
