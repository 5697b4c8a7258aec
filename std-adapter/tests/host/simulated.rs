//! The host's types in the test kit's virtual time.

use std::time::Duration;

use batchling_std::{Config, Error, Header, Producer, Record};
use batchling_testkit::{Cluster, Fault, Simulation};

use crate::TOPIC;

const HOUR: Duration = Duration::from_secs(3600);

fn start() -> (Cluster, Simulation, Producer) {
    let cluster = Cluster::new(2).with_topic(TOPIC, 1);
    let simulation = Simulation::new(&cluster);
    let builder = Producer::builder(Config::new(Cluster::BOOTSTRAP)).buffer_memory(64 << 10);
    let producer = simulation.connect(builder).unwrap();
    (cluster, simulation, producer)
}

#[test]
fn blocking_calls_let_virtual_time_pass() {
    let (cluster, simulation, producer) = start();
    let topic = producer.topic(TOPIC).unwrap();
    simulation.go_offline();
    let mut receipt = topic.send_tracked(Record::new("first")).unwrap();
    assert!(matches!(receipt.wait_within(HOUR), Err(Error::TimedOut(_))));
    assert_eq!(simulation.elapsed(), HOUR);

    // These are more than the pool holds, so sends wait for room.
    simulation.go_online();
    (0..200).for_each(|_| topic.send(Record::new(&[0; 1000])).unwrap());
    assert_eq!(receipt.wait().unwrap().offset, Some(0));
    drop((topic, producer));
    assert_eq!((cluster.records(TOPIC).len(), simulation.stats().open_sockets), (201, 0));
}

#[test]
fn each_producer_runs_its_own_simulation() {
    let [(first_cluster, first, one), (_, second, other)] = [start(), start()];
    first_cluster.inject(Fault::delay(Duration::from_secs(20)));
    for producer in [&one, &other] {
        producer.topic(TOPIC).unwrap().send_tracked(Record::new("x")).unwrap().wait().unwrap();
    }
    assert_eq!([first.elapsed().as_secs(), second.elapsed().as_secs()], [20, 0]);
}

#[test]
fn a_task_awaits_and_cannot_block() {
    let (cluster, simulation, producer) = start();
    let topic = producer.topic(TOPIC).unwrap();
    simulation.spawn(async move {
        topic.send(Record::new("0")).unwrap();
        assert_eq!(topic.producer().flush(HOUR), Err(Error::WouldDeadlock));
        topic.producer().flush_async(HOUR).await.unwrap();
        topic.send_async(Record::new("1")).await.unwrap();
    });
    simulation.advance(HOUR);
    assert_eq!(cluster.values(TOPIC), ["0", "1"]);
}

#[test]
fn a_simulation_may_end_before_its_producers_or_with_them() {
    let (_, simulation, producer) = start();
    let held = simulation.connect(Producer::builder(Config::new(Cluster::BOOTSTRAP))).unwrap();
    simulation.spawn(async move {
        std::future::pending::<()>().await;
        drop(held)
    });
    let receipt = producer.topic(TOPIC).unwrap().send_tracked(Record::new("left")).unwrap();
    drop(simulation);
    assert_eq!(receipt.wait(), Err(Error::NotWritten(batchling_std::Cause::Closed)));
    assert_eq!(producer.close(HOUR).unwrap_err().failures().not_written, 1);
}

#[test]
fn the_record_view_keeps_repeated_headers_in_order() {
    let (cluster, _simulation, producer) = start();
    let headers = [Header::new("hop", "a"), Header::new("id", ""), Header { name: "hop", value: None }];
    let topic = producer.topic(TOPIC).unwrap();
    topic.send(Record::new(&[0; 300]).key("key").headers(&headers)).unwrap();
    topic.send(Record::null().headers(&[headers[0]; 2])).unwrap();
    producer.flush(HOUR).unwrap();
    let owned = |header: Header<'_>| (header.name.to_owned(), header.value.map(Vec::from));
    let stored = Vec::from_iter(cluster.records(TOPIC).into_iter().map(|record| record.headers));
    assert_eq!(stored, [headers.map(owned).to_vec(), vec![owned(headers[0]); 2]]);
}

#[cfg(feature = "spool")]
#[test]
fn a_spool_file_outlasts_its_producer() {
    let (cluster, simulation, _) = start();
    let folder = tempfile::tempdir().unwrap();
    let builder = Producer::builder(Config::new(Cluster::BOOTSTRAP)).spool(folder.path().join("spool"));
    let connect = || simulation.connect(builder.clone().spool_size(1 << 20)).unwrap();
    simulation.go_offline();
    connect().topic(TOPIC).unwrap().send(Record::new("stored")).unwrap();
    simulation.go_online();
    connect().flush(HOUR).unwrap();
    assert_eq!(cluster.values(TOPIC), ["stored"]);
}

#[cfg(feature = "consumer")]
#[test]
fn a_blocking_listener_retries_for_an_hour_and_its_handler_may_block_too() {
    use batchling_std::consumer::{Listener, Retries, Subscription};

    let (cluster, simulation, producer) = start();
    cluster.create_topic("orders", 1);
    cluster.append("orders", 0, batchling_testkit::Foreign::of(["17"]));
    let retries = Retries::new().attempts(100).backoff(HOUR / 60, HOUR / 60);
    let mut listener = Listener::new(&producer, Subscription::new("orders").group("billing"), retries).unwrap();
    let (topic, stopper) = (producer.topic(TOPIC).unwrap(), listener.stopper());
    let result = listener.run(|order| {
        if simulation.elapsed() < HOUR {
            return Err(Error::Full.into());
        }
        topic.send_tracked(Record::new(order.value().unwrap()))?.wait()?;
        stopper.stop();
        Ok(())
    });
    result.unwrap();
    listener.close(HOUR).unwrap();
    assert_eq!((cluster.values(TOPIC), cluster.committed("billing", "orders", 0)), (vec!["17".to_owned()], Some(1)));
}

#[cfg(feature = "consumer")]
#[test]
fn a_listener_on_threads_runs_on_the_simulations_own() {
    use batchling_std::consumer::{Listener, Retries, Subscription};

    let (cluster, _simulation, producer) = start();
    cluster.create_topic("orders", 2);
    (0..2).for_each(|partition| cluster.append("orders", partition, batchling_testkit::Foreign::of(["17"])));
    let mut listener = Listener::new(&producer, Subscription::new("orders").stop_at_end(), Retries::new()).unwrap();
    let threads = std::sync::Mutex::new(Vec::new());
    listener
        .run_on_threads(4, |_| {
            threads.lock().unwrap().push(std::thread::current().id());
            Ok(())
        })
        .unwrap();
    assert_eq!(threads.into_inner().unwrap(), [std::thread::current().id(); 2]);
}

#[cfg(feature = "amqp")]
#[test]
fn a_publisher_runs_in_virtual_time_too() {
    use batchling_std::amqp::{Config, Message, Publisher};
    use batchling_testkit::amqp::Broker;

    let broker = Broker::new().with_queue(TOPIC);
    let simulation = Simulation::new(&broker);
    let publisher = simulation.connect_publisher(Publisher::builder(Config::new(Broker::ADDRESS))).unwrap();
    simulation.go_offline();
    publisher.publish("", TOPIC, Message::new("21.5")).unwrap();
    assert!(matches!(publisher.flush(HOUR), Err(Error::TimedOut(_))));
    simulation.go_online();
    publisher.close(HOUR).unwrap();
    assert_eq!(broker.bodies(TOPIC), ["21.5"]);
}
