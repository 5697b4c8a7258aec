//! Many threads, tasks, topics and partitions, with nothing sized in advance.

use std::thread;

use batchling_std::Record;
use batchling_testkit::Cluster;

use crate::support::PATIENCE;
use crate::{Broker, TOPIC, builder, numbers, topic};

#[test]
fn each_of_many_threads_keeps_its_order() {
    let cluster = Cluster::new(3).with_topic(TOPIC, 7);
    let listener = cluster.listen().unwrap();
    let producer = builder(listener.bootstrap()).buffer_memory(32 << 10).connect().unwrap();
    let values = numbers(300);
    thread::scope(|scope| {
        for sender in 0..32 {
            let (producer, values) = (producer.clone(), &values);
            scope.spawn(move || {
                // Some keys span pages, so that small and large records contend for the pool.
                let (topic, key) = (producer.topic(TOPIC).unwrap(), vec![sender; if sender < 2 { 600 } else { 1 }]);
                values.iter().for_each(|value| topic.send(Record::new(value).key(&key)).unwrap());
                producer.flush(PATIENCE).unwrap();
            });
        }
    });
    let mut by_sender = vec![Vec::new(); 32];
    for record in cluster.records(TOPIC) {
        by_sender[usize::from(record.key.unwrap()[0])].push(String::from_utf8(record.value.unwrap()).unwrap());
    }
    assert!(by_sender.iter().all(|received| *received == values));
    assert_eq!(producer.pool_usage().used, 0);
}

#[test]
fn thousands_of_tasks_wait_at_once() {
    let broker = Broker::stopped();
    let topic = topic(broker.builder());
    let executor = async_executor::Executor::new();
    let send = async |value: String| topic.send_tracked_async(Record::new(&value).key(&[0; 30])).await?.await;
    let tasks = Vec::from_iter(numbers(3000).into_iter().map(|value| executor.spawn(send(value))));
    while executor.try_tick() {}
    broker.cluster.start_broker(1);
    let wait = |task| futures_lite::future::block_on(executor.run(task));
    let offsets = Vec::from_iter(tasks.into_iter().map(wait).map(|delivery| delivery.unwrap().offset.unwrap()));
    let stored = broker.values();
    assert_eq!(Vec::from_iter(offsets.iter().map(|&offset| stored[offset as usize].clone())), numbers(stored.len()));
}

#[test]
fn a_thousand_topics_are_named_as_they_are_needed() {
    let cluster = Cluster::new(3);
    let names = Vec::from_iter((0..1000).map(|number| format!("{number:-<200}")));
    names.iter().zip((1..=3).cycle()).for_each(|(name, partitions)| cluster.create_topic(name, partitions));
    let listener = cluster.listen().unwrap();
    let producer = builder(listener.bootstrap()).buffer_memory(8 << 20).connect().unwrap();
    thread::scope(|scope| {
        for names in names.chunks(250) {
            scope
                .spawn(|| names.iter().for_each(|name| producer.topic(name).unwrap().send(Record::new(name)).unwrap()));
        }
    });
    producer.close(PATIENCE).unwrap();
    names.iter().for_each(|name| assert_eq!(cluster.values(name), [name.as_str()]));
}

#[test]
fn a_topic_has_more_partitions_than_the_pool_has_pages() {
    let cluster = Cluster::new(3).with_topic(TOPIC, 2000);
    let listener = cluster.listen().unwrap();
    let topic = topic(builder(listener.bootstrap()).buffer_memory(128 << 10));
    (0..2000).for_each(|_| topic.send(Record::new("21.5")).unwrap());
    drop(topic);
    assert!(cluster.records(TOPIC).iter().map(|record| record.partition).eq(0..2000));
}
