//! A broker that has shut down cleanly remembers only a producer's newest batch.

use super::*;

#[test]
fn batches_whose_replies_were_lost_before_a_restart_are_stored_once() {
    let kafka = Cluster::with_brokers(1).listener(Listener::new("CLIENT", "PLAINTEXT").proxied()).start();
    let (broker, name) = (kafka.broker(1), kafka.new_topic(1, &[]));
    let proxy = broker.proxy("CLIENT");
    let topic = open(builder(through(proxy)), &name);
    // Only after a success does a partition have several batches in flight.
    send_numbered(&topic, 0..10, 100);
    topic.producer().flush(patience()).unwrap();

    proxy.lose_replies();
    for end in [20, 30, 40, 50] {
        send_numbered(&topic, end - 10..end, 100);
        kafka.wait_for_records(&name, end as u64 - 9);
    }
    proxy.take_down();
    broker.shut_down();
    broker.restart();
    proxy.heal();

    send_numbered(&topic, 50..60, 100);
    assert_eq!(topic.producer().flush(patience()), Ok(()));
    assert_stored(&kafka, &name, 0..60);
}
