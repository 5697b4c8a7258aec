use batchling::Record;
use batchling::consumer::{CodecId, Flaw, Unreadable};
use batchling_testkit::Foreign;

use crate::*;

fn unreadable(simulation: &Simulation, consumer: &mut Consumer) -> Unreadable {
    match next(simulation, consumer) {
        Err(Error::Unreadable(unreadable)) if unreadable.topic_index() == 0 => unreadable,
        other => panic!("{other:?}"),
    }
}

#[test]
fn no_record_of_a_corrupt_batch_is_handed_over_whether_or_not_the_batch_fits() {
    for count in [3, 300] {
        let cluster = Cluster::new(1).with_topic("t", 1);
        for batch in [Foreign::of(["before"]), Foreign::of(numbered("v", count)).corrupt(), Foreign::of(["after"])] {
            cluster.append("t", 0, batch);
        }
        let simulation = Simulation::new(&cluster);
        let mut consumer = on_device(&simulation, Subscription::new("t"));
        assert_eq!(next(&simulation, &mut consumer), Ok(Some("before".into())));
        let first = unreadable(&simulation, &mut consumer);
        assert_eq!((first.flaw(), first.offsets()), (Flaw::Corrupt, 1..count as u64 + 1));
        assert_eq!(unreadable(&simulation, &mut consumer), first, "it is never skipped unasked");
        consumer.skip(&first).unwrap();
        assert_eq!(drain(&simulation, &mut consumer), ["after"]);
    }
}

#[test]
fn a_record_that_does_not_fit_says_what_would_and_stops_only_its_own_partition() {
    let cluster = Cluster::new(1).with_topic("t", 2);
    let large = "x".repeat(1000);
    cluster.append("t", 0, Foreign::of(["before", &large, "after"]));
    let simulation = Simulation::new(&cluster);
    let mut consumer = on_device(&simulation, Subscription::new("t"));
    assert_eq!(next(&simulation, &mut consumer), Ok(Some("before".into())));
    let too_large = unreadable(&simulation, &mut consumer);
    assert_eq!((too_large.flaw(), too_large.offsets()), (Flaw::TooLarge(1098), 1..2));
    cluster.append("t", 1, Foreign::of(["elsewhere"]));
    assert_eq!((0..5).find_map(|_| next(&simulation, &mut consumer).ok()), Some(Some("elsewhere".into())));
    consumer.skip(&too_large).unwrap();
    assert_eq!(drain(&simulation, &mut consumer), ["after"]);

    let (subscription, memory) = (Subscription::new("t").partition(0), leak(ConsumerMemory::<1098>::new()));
    let mut larger = Consumer::new(consumer.producer(), subscription, memory).unwrap();
    assert_eq!(drain(&simulation, &mut larger), ["before", &large, "after"]);
}

#[test]
fn a_compressed_batch_is_read_or_refused_by_name_and_never_grows_past_the_cap() {
    let cluster = Cluster::new(1).with_topic("t", 1);
    let simulation = Simulation::new(&cluster);
    let (producer, mut runner) = simulation.producer_and_runner(config(), Capacity::host(1 << 20));
    runner.compress_with(batchling::Lz4::boxed());
    let transport = simulation.transport();
    simulation.spawn(async move { runner.run_with(|| transport.clone()).await });
    let value = "z".repeat(5000);
    producer.topic("t").unwrap().try_send(Record::new(&value)).unwrap();

    assert_eq!(drain(&simulation, &mut simulation.consumer(&producer, Subscription::new("t"))), [value]);
    let mut capped = simulation.consumer(&producer, Subscription::new("t").max_batch_size(4096));
    assert_eq!(unreadable(&simulation, &mut capped).flaw(), Flaw::ExpandsTooFar);
    let mut device = on_device(&simulation, Subscription::new("t"));
    let refused = unreadable(&simulation, &mut device);
    assert_eq!(refused.flaw(), Flaw::Compressed(CodecId::Lz4));
    assert_eq!(unreadable(&simulation, &mut device), refused);
}

#[test]
fn aborted_transactions_that_cannot_be_told_apart_are_an_error_and_never_handed_over() {
    let cluster = Cluster::new(1).with_topic("t", 1);
    (0..9).for_each(|producer| cluster.append("t", 0, Foreign::of(["aborted"]).in_transaction(producer)));
    (0..9).for_each(|producer| cluster.append("t", 0, Foreign::abort(producer)));
    let simulation = Simulation::new(&cluster);
    let stuck = unreadable(&simulation, &mut on_device(&simulation, Subscription::new("t")));
    assert_eq!((stuck.flaw(), stuck.offsets()), (Flaw::TooManyAborts, 8..9));
}
