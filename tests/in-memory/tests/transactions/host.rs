//! Transactions through `batchling-std`, in real time.

use std::thread;

use batchling_std::{Error, Properties, Record};

use crate::rig::*;

#[test]
fn properties_make_a_producer_whose_threads_and_tasks_share_a_transaction() {
    for (kafka, codec) in Kafka::ALL.into_iter().zip(["lz4", "gzip", "none"]) {
        let cluster = kafka.cluster();
        let listener = cluster.listen().unwrap();
        let text = format!(
            "bootstrap.servers={}\ntransactional.id={ID}\ntransaction.timeout.ms=900000\ncompression.type={codec}",
            listener.bootstrap(),
        );
        let producer = Properties::new().load_text(&text).unwrap().builder().unwrap().connect().unwrap();
        let topic = producer.topic(TOPIC).unwrap();
        assert_eq!(topic.send(Record::new("outside")), Err(Error::NoTransaction));

        let transaction = producer.begin(HOUR).unwrap();
        thread::scope(|scope| {
            for _ in 0..4 {
                scope.spawn(|| (0..100).for_each(|_| transaction.send(&topic, Record::new(&[7; 100])).unwrap()));
            }
        });
        transaction.commit(HOUR).unwrap();

        let transact = async {
            let transaction = producer.begin_async(HOUR).await?;
            transaction.send_async(&topic, Record::new("async")).await?;
            transaction.commit_async(HOUR).await
        };
        thread::scope(|scope| scope.spawn(|| futures_lite::future::block_on(transact)).join().unwrap()).unwrap();

        let transaction = producer.begin(HOUR).unwrap();
        topic.send_tracked(Record::new("aborted")).unwrap().wait().unwrap();
        drop((producer, topic, transaction));
        assert!(!cluster.has_open_transaction(ID));
        assert_eq!(cluster.committed_records(TOPIC).len(), 401);
        assert_eq!(cluster.violations(), [""; 0]);
    }
}
