//! A topic that is made again with fewer partitions, while some of them have got further than others.

use std::collections::BTreeSet;
use std::time::Duration;

use batchling::{Cause, Error, ErrorCode, Memory, Outcome, Producer, Record, partitioner};
use batchling_testkit::{ApiKey, Fault, ResponseError};
use fastrand::Rng;

use crate::rig::*;

fn delivered(rig: &Rig) -> Vec<usize> {
    rig.numbers_with(|outcome| matches!(outcome, Outcome::Delivered(_)))
}

fn hash_of(key: &[u8]) -> u32 {
    let partitioner::Route::Hash(hash) = partitioner::murmur2(&Record::null().key(key)) else { unreachable!() };
    hash
}

fn restart(rig: &Rig, producer: &Producer) -> Producer {
    rig.wait(producer.close(secs(0))).unwrap();
    rig.boot()
}

#[test]
fn only_the_records_that_have_no_outcome_go_to_the_new_topic() {
    for restarts in [false, true] {
        for rig in Rig::both(|| cluster(1, 5)) {
            let mut producer = rig.boot();
            rig.cluster.set_leader(TOPIC, (hash_of(b"key-3") % 5) as i32, None);
            rig.store(&producer, 0..200);
            rig.simulation.advance(secs(60));
            let left = Vec::from_iter((0..200).filter(|number| !rig.delivered_to(TOPIC).contains(number)));
            assert!((10..150).contains(&left.len()), "{} records are held up", left.len());

            // The partitions have no leaders at first, so a restart finds them all still to be sent.
            rig.cluster.recreate_topic(TOPIC, 3);
            (0..3).for_each(|partition| rig.cluster.set_leader(TOPIC, partition, None));
            rig.simulation.advance(secs(60));
            if restarts {
                producer = restart(&rig, &producer);
            }
            (0..3).for_each(|partition| rig.cluster.set_leader(TOPIC, partition, 1));
            rig.drain(&producer);
            assert_eq!((rig.delivered_to(TOPIC), delivered(&rig)), (left, Vec::from_iter(0..200)));
            for record in rig.cluster.records(TOPIC) {
                assert_eq!(hash_of(record.key.as_ref().unwrap()) % 3, record.partition as u32);
            }
        }
    }
}

#[test]
fn the_largest_record_still_gets_through() {
    for pages in 10..20 {
        let mut rig = Rig::flash(cluster(1, 3), 256 * KIB).offline();
        rig.capacity = batchling::Capacity { pages, page_size: 1024, ..DEVICE };
        let producer = rig.boot();
        let topic = producer.topic(TOPIC).unwrap();
        let Err(Error::TooLarge { size, limit, .. }) = topic.try_send(Record::new(&[0; 30_000])) else { panic!() };
        let widest = limit - (size - 30_000);
        rig.cluster.set_leader(TOPIC, 1, None);
        for (number, width, partition) in [(0, 1, 1), (1, widest, 1), (2, 1, 2)] {
            rig.wait(topic.send(Record::new(&format!("{number:0width$}")).partition(partition))).unwrap();
        }
        rig.simulation.go_online();
        rig.simulation.advance(secs(60));
        rig.cluster.recreate_topic(TOPIC, 2);
        rig.drain(&producer);
        assert_eq!((rig.delivered_to(TOPIC), delivered(&rig)), (vec![0, 1], vec![0, 1, 2]), "{pages} pages");
    }
}

/// Shrinks the topic up to three times, among failing partitions, batches that are split, and restarts.
fn shrink_at_random(seed: u64) {
    let mut random = Rng::with_seed(seed);
    let (mut partitions, cuts_power) = (random.i32(4..12), random.bool());
    let capacity = random.choice([DEVICE, Memory::<16, 2>::CAPACITY, Memory::<48, 8>::CAPACITY, GATEWAY]).unwrap();
    let rig = Rig::new(cluster(2, partitions), capacity, seed, |simulation| medium(simulation, 8, false, 256 * KIB));
    rig.simulation.set_latency(Duration::from_millis(random.u64(1..30)));
    rig.cluster.set_max_message_bytes(random.choice([200, 1 << 20]).unwrap());
    let (mut producer, mut count, mut first_of_boot) = (rig.boot(), 0, 0);
    let (mut logs, mut settled_for_good) = (Vec::new(), BTreeSet::new());
    for _ in 0..random.usize(1..=3) {
        for _ in 0..random.usize(1..4) {
            match random.i32(..).rem_euclid(partitions) {
                partition if random.bool() => rig.cluster.set_leader(TOPIC, partition, None),
                partition => {
                    let fault = Fault::error(ResponseError::NotEnoughReplicas).on(ApiKey::Produce);
                    rig.cluster.inject(fault.partition(partition).times(random.usize(1..30)));
                }
            }
            let numbers = count..count + random.usize(..60);
            count = numbers.end;
            rig.store(&producer, numbers);
            rig.simulation.advance(Duration::from_millis(random.u64(..1 << 12) >> random.u8(..6)));
            if random.u8(..3) == 0 {
                producer = if cuts_power { rig.boot() } else { restart(&rig, &producer) };
                first_of_boot = rig.outcomes().len();
            }
        }
        // A suspension has the outcomes of this boot written, so that not even a loss of power may repeat those.
        rig.wait(producer.suspend(secs(5)));
        let outcomes = rig.numbers_with(|_| true);
        let of_boot = rig.outcomes().into_iter().skip(first_of_boot).map(|(number, _)| number);
        settled_for_good.extend(of_boot.map(|it| (it, outcomes.iter().filter(|&&other| other == it).count())));
        logs.extend(rig.delivered_to(TOPIC));
        partitions = random.i32(1..partitions.max(2));
        rig.cluster.clear_faults();
        rig.cluster.recreate_topic(TOPIC, partitions);
        producer.resume();
    }
    assert!(matches!(rig.wait(producer.flush(HOUR)), Ok(()) | Err(Error::Undelivered(_))));

    // The new topic does not know the producer, so a batch may be overtaken there.
    let overtaken = Outcome::NotWritten(Cause::Broker(ErrorCode::OUT_OF_ORDER_SEQUENCE_NUMBER));
    let outcomes = rig.numbers_with(|outcome| outcome == overtaken || matches!(outcome, Outcome::Delivered(_)));
    logs.extend(rig.delivered_to(TOPIC));
    assert_eq!(outcomes.len(), rig.outcomes().len());
    assert_eq!(BTreeSet::from_iter(logs), BTreeSet::from_iter(delivered(&rig)));
    assert_eq!(BTreeSet::from_iter(outcomes.clone()), BTreeSet::from_iter(0..count));
    assert!(cuts_power || outcomes.len() == count, "a record has two outcomes: {outcomes:?}");
    for (number, times) in settled_for_good {
        assert_eq!(outcomes.iter().filter(|&&other| other == number).count(), times, "{number} was settled again");
    }
}

#[test]
fn no_life_gives_a_second_outcome_when_a_topic_shrinks() {
    let failed = seeds(0..12).filter(|&seed| std::panic::catch_unwind(|| shrink_at_random(seed)).is_err());
    assert_eq!(Vec::from_iter(failed.take(20)), [0; 0], "these seeds fail");
}
