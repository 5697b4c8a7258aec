//! A broker that has forgotten the producer still shows its batches in the log.

use batchling_std::{Compression, Timestamp};

use super::*;

#[test]
fn a_batch_that_the_broker_has_forgotten_repeats_only_without_a_search() {
    let kafka = Cluster::with_brokers(1)
        .listener(Listener::new("CLIENT", "PLAINTEXT").proxied())
        .property("producer.id.expiration.check.interval.ms", "100")
        .start();
    let proxy = kafka.broker(1).proxy("CLIENT");
    let text = value(0, 1000);
    let old = Record::new(&text).timestamp(Timestamp::from_unix_secs(1_700_000_000));

    for (searches, acknowledged) in [(true, 1), (true, 0), (false, 1)] {
        let name = kafka.new_topic(1, &[("retention.ms", "-1")]);
        let config = if searches { through(proxy) } else { through(proxy).log_search_bytes(0) };
        let topic = open(builder(config).compression(Compression::Zstd), &name);
        // Without an acknowledged offset, the search starts from the batch's time.
        let first = if acknowledged > 0 { name.clone() } else { kafka.new_topic(1, &[]) };
        topic.producer().topic(&first).unwrap().send(old).unwrap();
        topic.partitions(patience()).unwrap();
        topic.producer().flush(patience()).unwrap();

        proxy.lose_replies();
        let mut receipt = topic.send_tracked(old).unwrap();
        kafka.wait_for_records(&name, acknowledged + 1);
        proxy.take_down();
        wait_for("the broker to forget the producer", || (kafka.producers(&name, 0) == 0).then_some(()));
        proxy.heal();

        let delivery = receipt.wait_within(patience()).unwrap();
        let copies = kafka.end_offsets(&name)[0] - acknowledged;
        assert_eq!((copies, delivery.may_repeat), if searches { (1, false) } else { (2, true) });
        assert_eq!(delivery.offset, Some(acknowledged + copies - 1));
    }
}
