//! What takes threads and real sockets: `batchling-std` against the test kit on loopback.

use crate::{peers, rig::*};
use batchling_std::{Cause, Config, Error, Producer, Record, Topic};
use batchling_testkit::{ApiKey, Fault, Listener};
use std::{
    sync::{Arc, Mutex, mpsc},
    thread,
    time::Duration,
};

const PATIENCE: Duration = Duration::from_secs(120);

#[test]
fn connecting_and_sending_do_not_wait_for_a_broker() {
    let cluster = cluster(1, 1);
    cluster.inject(Fault::hang().on(ApiKey::ApiVersions).always());
    let listener = cluster.listen().unwrap();
    let producer = Producer::connect(listener.bootstrap()).unwrap();
    producer.topic(TOPIC).unwrap().send(Record::new("kept")).unwrap();
    assert_eq!(producer.pool_usage().capacity >> 20, 31);
    assert!(matches!(producer.flush(ms(20)), Err(Error::TimedOut(_))));
    assert_eq!(producer.close(ms(0)).unwrap_err().failures().not_written, 1);
}

#[test]
fn threads_that_share_a_small_pool_each_keep_their_order_through_faults() {
    let cluster = cluster(3, 4);
    let listener = cluster.listen().unwrap();
    let config = Config::new(listener.bootstrap()).retry_backoff(ms(1), ms(5)).reconnect_backoff(ms(1), ms(5));
    let producer = Producer::builder(config).buffer_memory(8192).connect().unwrap();
    let values = numbered(2000, 20);
    thread::scope(|scope| {
        for partition in 0..4 {
            let (topic, values, cluster) = (producer.topic(TOPIC).unwrap().within(PATIENCE), &values, &cluster);
            scope.spawn(move || {
                for some in values.chunks(400) {
                    cluster.inject(Fault::disconnect().after_append());
                    some.iter().for_each(|value| topic.send(Record::new(value).partition(partition)).unwrap());
                    topic.producer().flush(PATIENCE).unwrap();
                }
            });
        }
    });
    assert!(cluster.values(TOPIC) == [&values[..]; 4].concat());
}

#[test]
fn futures_move_between_threads_and_run_on_any_executor() {
    let cluster = cluster(1, 1);
    let listener = cluster.listen().unwrap();
    let producer = Producer::connect(listener.bootstrap()).unwrap();
    let task = async move {
        let receipt = producer.topic(TOPIC)?.send_tracked_async(Record::new("awaited")).await?;
        producer.flush_async(PATIENCE).await?;
        receipt.await
    };
    let delivery = thread::spawn(|| futures_lite::future::block_on(task)).join().unwrap();
    assert_eq!(delivery.unwrap().offset, Some(0));
}

#[test]
fn dropping_the_producer_delivers_what_is_left() {
    let cluster = cluster(1, 1);
    let listener = cluster.listen().unwrap();
    let builder = Producer::builder(Config::new(listener.bootstrap()).linger(HOUR)).flush_on_drop(PATIENCE);
    builder.connect().unwrap().topic(TOPIC).unwrap().send(Record::new("left")).unwrap();
    assert_eq!(cluster.values(TOPIC), ["left"]);
}

#[test]
fn a_callback_that_panics_does_not_hang_the_producer() {
    let cluster = cluster(1, 1);
    let listener = cluster.listen().unwrap();
    // Unwinding without the panic hook, which would spend seconds on a backtrace.
    let config = Config::new(listener.bootstrap()).on_outcome(|_| std::panic::resume_unwind(Box::new("on purpose")));
    let producer = Producer::builder(config).connect().unwrap();
    for offset in 0..3 {
        let receipt = producer.topic(TOPIC).unwrap().send_tracked(Record::new("fine")).unwrap();
        producer.flush(PATIENCE).unwrap();
        assert_eq!(receipt.wait().unwrap().offset, Some(offset));
    }
    assert_eq!(producer.pool_usage().used, 0);
}

#[test]
fn a_callback_can_send_and_is_told_when_a_wait_would_hang() {
    let cluster = cluster(1, 1);
    let listener = cluster.listen().unwrap();
    let (topic, (results, received)) = (Arc::new(Mutex::new(None::<Topic>)), mpsc::channel());
    let handle = Arc::clone(&topic);
    let config = Config::new(listener.bootstrap()).on_outcome(move |_| {
        if let Some(topic) = handle.lock().unwrap().take() {
            results.send((topic.send(Record::new("second")), topic.producer().flush(HOUR))).unwrap();
        }
    });
    let producer = Producer::builder(config).connect().unwrap();
    *topic.lock().unwrap() = producer.topic(TOPIC).ok();
    producer.topic(TOPIC).unwrap().send(Record::new("first")).unwrap();
    assert_eq!(received.recv_timeout(PATIENCE), Ok((Ok(()), Err(Error::WouldDeadlock))));
    producer.close(PATIENCE).unwrap();
    assert_eq!(cluster.values(TOPIC), ["first", "second"]);
}

#[test]
fn a_web_server_and_a_tls_port_are_recognised_over_tcp() {
    for (peer, cause) in [(peers::HTTP, Cause::NotKafka), (peers::TLS, Cause::ExpectsTls)] {
        let listener = Listener::bind(peer, 1).unwrap();
        let producer = Producer::connect(listener.bootstrap()).unwrap();
        producer.topic(TOPIC).unwrap().send(Record::new("kept")).unwrap();
        let named = |_| matches!(producer.flush(ms(20)), Err(Error::TimedOut(Some(it))) if it.cause() == cause);
        assert!((0..6000).any(named), "{:?}", producer.trouble());
        assert!(producer.close(ms(0)).is_err());
    }
}
