//! The std adapter's forms of the calls, on loopback.

use batchling_std::consumer::{Consumer, Subscription};
use batchling_std::{Config, Error, Producer};
use futures_lite::{StreamExt, future};

use super::two_partitions;
use crate::MINUTE;

#[test]
fn a_stream_feeds_a_worker_that_stores_what_it_has_done_and_names_need_not_be_static() {
    let cluster = two_partitions(20);
    let ports = cluster.listen().unwrap();
    let text = format!("{} t g", ports.bootstrap());
    let [bootstrap, topic, group] = Vec::from_iter(text.split(' '))[..] else { unreachable!() };
    let producer = Producer::builder(Config::new(bootstrap).client_id(group)).connect().unwrap();
    let subscription = Subscription::new(topic).group(group).store_on_request().stop_at_end();
    let mut consumer = Consumer::new(&producer, subscription).unwrap();
    let store = consumer.offset_store().unwrap();
    let worker = consumer.stream().map(Result::unwrap).filter(|record| record.offset() < 12);
    let worker = worker.for_each(|record| store.store(record.as_received()).unwrap());
    std::thread::scope(|scope| scope.spawn(|| future::block_on(worker)).join().unwrap());
    consumer.commit(MINUTE).unwrap();
    assert_eq!((consumer.committed(topic, 1, MINUTE), consumer.position(topic, 1)), (Ok(Some(12)), Ok(Some(20))));
    assert_eq!((consumer.watermarks(topic, 0, MINUTE), consumer.lag(topic, 0, MINUTE)), (Ok(0..20), Ok(0)));

    let awaited = async {
        consumer.commit_offsets_async(&[(topic, 0, 3)], MINUTE).await?;
        Ok::<_, Error>((consumer.committed_async(topic, 0, MINUTE).await?, consumer.lag_async(topic, 0, MINUTE).await?))
    };
    assert_eq!(std::thread::scope(|scope| scope.spawn(|| future::block_on(awaited)).join().unwrap()), Ok((Some(3), 0)));
    consumer.close(MINUTE).unwrap();
    let rest: Vec<_> = future::block_on(consumer.stream().map(Result::err).collect());
    assert_eq!(rest, [Some(Error::Closed)]);
}
