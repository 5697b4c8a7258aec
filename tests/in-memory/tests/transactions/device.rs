//! Transactions in static memory, over one socket, with few slots.

use batchling::{Cause, Error, Memory, Record, Size};
use batchling_testkit::{Cluster, Simulation};

use crate::rig::*;

/// Four slots and one broker's address, for two topics with twelve partitions each on three brokers.
fn device(kafka: Kafka) -> Rig {
    let cluster = kafka.apply(Cluster::new(3).with_topic(TOPIC, 12).with_topic("audit", 12));
    let simulation = Simulation::new(&cluster);
    simulation.set_wall_clock_known(false);
    let memory = Box::leak(Box::new(<Memory!(pages: 8, partitions: 4, topics: 2, brokers: 1, buffer: 288)>::new()));
    let (producer, mut runner) = batchling::new(config(), memory, Box::leak(Box::new(simulation.platform()))).unwrap();
    let transport = simulation.turn_taking_transport();
    simulation.spawn(async move { runner.run(transport).await });
    Rig { kafka, topic: producer.topic(TOPIC).unwrap(), cluster, simulation, producer }
}

#[test]
fn slots_change_hands_between_transactions_and_no_record_is_taken_for_a_repeat() {
    for rig in Kafka::ALL.map(device) {
        for round in 0..9 {
            let transaction = rig.begin(&[]);
            (0..4).for_each(|index| rig.send((4 * round + index) % 12, &round.to_string()));
            rig.commit(transaction).unwrap();
        }
        assert_eq!(rig.committed().len(), 36);
        assert_eq!(rig.simulation.stats().peak_sockets, 1);
    }
}

#[test]
fn a_transaction_over_more_partitions_than_slots_is_too_small() {
    for rig in Kafka::ALL.map(device) {
        let transaction = rig.begin(&[]);
        for partition in 0..4 {
            rig.send(partition, "aborted");
            rig.flush();
        }
        rig.send(4, "aborted");
        assert_eq!(rig.commit(transaction), Err(Error::Aborted(Cause::TooSmall { size: Size::Partitions, needed: 5 })));
        rig.transact(&["next"]);
        assert_eq!(rig.committed(), ["next"]);
    }
}

#[test]
fn keyless_records_leave_slots_for_the_other_topic() {
    for rig in Kafka::ALL.map(device) {
        let (audit, transaction) = (rig.producer.topic("audit").unwrap(), rig.begin(&[]));
        rig.simulation.block_on(async {
            for number in 0..200 {
                let topic = if number < 100 { &rig.topic } else { &audit };
                transaction.send(topic, Record::new(&[0; 40])).await.unwrap();
            }
        });
        rig.commit(transaction).unwrap();
        assert_eq!((rig.committed().len(), rig.cluster.committed_records("audit").len()), (100, 100));
    }
}

#[test]
fn a_device_suspends_between_transactions() {
    for rig in Kafka::ALL.map(device) {
        for value in ["a", "b", "c"] {
            rig.transact(&[value]);
            rig.simulation.block_on(rig.producer.suspend(secs(5)));
            rig.pass(HOUR);
            assert_eq!(rig.simulation.stats().open_sockets, 0);
            rig.producer.resume();
        }
        assert_eq!(rig.committed(), ["a", "b", "c"]);
    }
}
