//! A producer that shares its only socket with a consumer.

use crate::rig::*;
use batchling::consumer::Subscription;
use batchling_testkit::{ApiKey, Fault};

#[test]
fn with_no_retries_a_record_goes_out_once_even_if_a_consumer_hangs_up() {
    let rig = Rig::sized(cluster(1, 1).with_topic("commands", 1), defaults().idempotence(false).retries(0), DEVICE);
    rig.deliver("first");
    let mut consumer = rig.simulation.consumer(&rig.producer, Subscription::new("commands").group("pumps"));
    // The record queues behind a join, and the broker takes it up after the connection has gone.
    rig.cluster.inject(Fault::delay(secs(10)).on(ApiKey::JoinGroup));
    rig.simulation.block_on(consumer.next_within(secs(1))).unwrap_err();
    rig.send("once");
    rig.pass(secs(1));
    _ = rig.simulation.block_on(consumer.close(secs(1)));
    rig.pass(secs(60));
    assert_eq!(rig.values(), ["first", "once"]);
}
