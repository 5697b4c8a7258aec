//! Moving a producer that has records to another cluster.

use std::collections::BTreeMap;
use std::time::Duration;

use batchling::{Capacity, Outcome, Profile, Record};
use batchling_testkit::{ApiKey, Cluster, Fault, Flash, StoredRecord};

use crate::rig::*;

fn keyed(value: &str) -> Record<'_> {
    Record::new(value).key(&value.as_bytes()[3..])
}

fn partitions_by_value(cluster: &Cluster) -> BTreeMap<Option<Vec<u8>>, i32> {
    cluster.records(TOPIC).into_iter().map(|record| (record.value, record.partition)).collect()
}

#[test]
fn a_stranger_that_has_the_old_producer_id_in_the_new_cluster_costs_no_record() {
    for capacity in [DEVICE, HOST] {
        let rig = Rig::new(1, 1);
        let ((_, stranger), (producer, topic)) = (rig.start(NEW, capacity), rig.start(OLD, capacity));
        rig.deliver(&stranger, "theirs 0");
        rig.deliver(&stranger, "theirs 1");
        rig.deliver(&topic, "ours 0");
        let id = rig.old.batches()[0].producer_id;
        assert_eq!(rig.new.batches()[0].producer_id, id);

        // Under the old id and its next sequence number, this would pass for a repeat of the stranger's second batch.
        producer.provision(Profile::new(NEW)).unwrap();
        rig.deliver(&topic, "ours 1");
        assert_eq!(rig.new.values(TOPIC), ["theirs 0", "theirs 1", "ours 1"]);
        let last = rig.new.batches().pop().unwrap();
        assert!(last.producer_id != id && last.sequence == 0, "{last:?}");
        assert!(!rig.may_repeat("ours 1"));
    }
}

#[test]
fn records_in_flight_get_their_answers_and_later_ones_go_to_the_new_cluster() {
    let rig = Rig::new(1, 1);
    let (producer, topic) = rig.start(OLD, HOST);
    rig.deliver(&topic, "0");
    rig.old.inject(Fault::delay(secs(5)));
    topic.try_send(Record::new("1")).unwrap();
    rig.simulation.advance(secs(1));
    producer.provision(Profile::new(NEW)).unwrap();
    rig.deliver(&topic, "2");
    assert_eq!([rig.old.values(TOPIC), rig.new.values(TOPIC)], [&["0", "1"][..], &["2"]]);
    assert!(!rig.may_repeat("1") && !rig.may_repeat("2"));
}

#[test]
fn a_batch_in_doubt_goes_to_the_new_cluster_and_says_that_it_may_repeat() {
    for idempotence in [true, false] {
        let rig = Rig::new(1, 1);
        let (producer, topic) = rig.start_device(rig.config(OLD).idempotence(idempotence));
        rig.deliver(&topic, "0");
        rig.old.inject(Fault::hang().after_append());
        topic.try_send(Record::new("1")).unwrap();
        rig.simulation.advance(secs(1));
        producer.provision(Profile::new(NEW)).unwrap();
        rig.deliver(&topic, "2");
        assert_eq!([rig.old.values(TOPIC), rig.new.values(TOPIC)], [["0", "1"], ["1", "2"]]);
        assert!(rig.may_repeat("1") && !rig.may_repeat("2"));
    }
}

#[test]
fn waiting_records_get_the_partitions_that_their_keys_have_in_the_new_cluster() {
    let cases = [(3, 7, DEVICE), (7, 2, DEVICE), (3, 40, DEVICE), (3, 7, HOST), (7, 2, HOST)];
    for (old, new, capacity) in cases {
        let (rig, reference) = (Rig::new(old, new), Rig::new(old, new));
        let ((producer, topic), (_, direct)) = (rig.start(OLD, capacity), reference.start(NEW, capacity));
        rig.deliver(&topic, "first");
        rig.simulation.go_offline();
        for value in numbered(0..60) {
            topic.try_send(keyed(&value)).unwrap();
            direct.try_send(keyed(&value)).unwrap();
        }
        rig.simulation.advance(secs(60));
        producer.provision(Profile::new(NEW)).unwrap();
        rig.simulation.go_online();
        rig.flush(&producer).unwrap();
        reference.flush(direct.producer()).unwrap();
        assert_eq!(rig.new.records(TOPIC).len(), 60);
        assert_eq!(partitions_by_value(&rig.new), partitions_by_value(&reference.new), "{old} to {new} partitions");
    }
}

#[test]
fn another_cluster_behind_the_same_names_gets_a_new_producer_id_too() {
    let rig = Rig::new(1, 1);
    let (_, topic) = rig.start(OLD, HOST);
    rig.deliver(&topic, "0");
    rig.old.set_cluster_id("rebuilt");
    rig.simulation.advance(HOUR);
    ["1", "2"].into_iter().for_each(|value| rig.deliver(&topic, value));
    assert_eq!(rig.old.values(TOPIC), ["0", "1", "2"]);
    assert_eq!(requests(&rig.old, ApiKey::InitProducerId), 2);
}

#[test]
fn a_spool_resends_a_batch_in_doubt_as_it_was_only_to_the_cluster_that_numbered_it() {
    for (bootstrap, in_new) in [(OLD, &[][..]), (NEW, &["1"])] {
        let rig = Rig::new(1, 1);
        let flash = Flash::<8>::new(&rig.simulation, 64 * 1024);
        let boot = |bootstrap| {
            let config = rig.config(batchling::Config::UNPROVISIONED);
            let producer = rig.simulation.boot(config, DEVICE, flash.storage()).unwrap();
            producer.provision(Profile::new(bootstrap)).unwrap();
            producer
        };
        let topic = boot(OLD).topic(TOPIC).unwrap();
        rig.deliver(&topic, "0");
        rig.old.inject(Fault::hang().after_append());
        topic.try_send(Record::new("1")).unwrap();
        rig.simulation.advance(secs(5));

        rig.flush(&boot(bootstrap)).unwrap();
        assert_eq!([rig.old.values(TOPIC), rig.new.values(TOPIC)], [&["0", "1"], in_new]);
        assert_eq!(requests(&rig.new, ApiKey::InitProducerId), in_new.len());
    }
}

/// Sends keyed records through cuts and lost replies, and provisions either cluster at random moments.
fn move_at_random(seed: u64) {
    let mut random = fastrand::Rng::with_seed(seed);
    let rig = Rig::with_seed(random.i32(1..12), random.i32(1..12), seed);
    let capacity = [DEVICE, HOST, Capacity { sockets: 3, ..DEVICE }][random.usize(..3)];
    let (flash, is_spooled) = (Flash::<8>::new(&rig.simulation, 64 * 1024), random.bool());
    let config = rig.config(OLD).batch_size(random.usize(80..400));
    let producer = match is_spooled {
        true => rig.simulation.boot(config, capacity, flash.storage()).unwrap(),
        false => rig.simulation.producer_with(config, capacity),
    };
    let (topic, values) = (producer.topic(TOPIC).unwrap(), numbered(0..150));
    rig.simulation.set_latency(Duration::from_millis(random.u64(1..30)));
    rig.simulation.set_max_transfer(random.usize(20..600));
    for value in &values {
        rig.simulation.block_on(topic.send(keyed(value))).unwrap();
        let cluster = [&rig.old, &rig.new][random.usize(..2)];
        match random.u8(..40) {
            0..3 => producer.provision(Profile::new([OLD, NEW][random.usize(..2)])).unwrap(),
            3 => rig.simulation.cut_connections(),
            4 => cluster.inject(Fault::disconnect().after_append()),
            5 => cluster.inject(Fault::hang().after_append()),
            6 => cluster.restart_broker(random.i32(1..=2)),
            7..25 => rig.simulation.advance(Duration::from_millis(random.u64(..200))),
            _ => {}
        }
    }
    assert_eq!(rig.flush(&producer), Ok(()), "seed {seed}");
    assert_eq!(producer.pool_usage().used, 0, "seed {seed}");

    let stored = [rig.old.values(TOPIC), rig.new.values(TOPIC)].concat();
    for value in &values {
        let copies = stored.iter().filter(|other| *other == value).count();
        let outcomes = rig.outcomes(value);
        let is_flagged = |outcome: &Outcome| outcome.into_result().unwrap().may_repeat;
        assert_eq!(outcomes.len(), 1, "seed {seed}: {outcomes:?}");
        assert!(copies == 1 || copies > 1 && outcomes.iter().any(is_flagged), "seed {seed}: {copies} of {value}");
    }
    for cluster in [&rig.old, &rig.new] {
        let is_single = |record: &StoredRecord| {
            stored.iter().filter(|value| Some(value.as_bytes()) == record.value.as_deref()).count() == 1
        };
        let mut records = Vec::from_iter(cluster.records(TOPIC).into_iter().filter(is_single));
        records.sort_by_key(|record| (record.partition, record.key.clone()));
        assert!(
            records.is_sorted_by_key(|it| (it.partition, &it.key, &it.value)),
            "seed {seed}: a key is out of order"
        );
    }
}

#[test]
fn no_record_is_lost_and_every_repeat_is_declared_whenever_the_profile_changes() {
    (0..seeds(60)).for_each(move_at_random);
}
