//! `next_batch`, and the rebalances that wait for it.

use batchling::consumer::Batch;

use super::*;

fn values(batch: &Batch<'_>) -> Vec<String> {
    batch.iter().copied().map(text).collect()
}

fn next_batch(simulation: &Simulation, consumer: &mut Consumer, max: usize) -> Vec<String> {
    values(&simulation.block_on(consumer.next_batch(max, ms(1000))).unwrap().unwrap())
}

#[test]
fn a_batch_comes_once_it_is_full_or_has_lingered_and_is_committed_only_at_the_next_call() {
    let cluster = filled(1, &["a", "b", "c"]);
    let (simulation, producer) = start(&cluster);
    let mut consumer = simulation.consumer(&producer, member());
    assert_eq!(next_batch(&simulation, &mut consumer, 2), ["a", "b"]);
    simulation.advance(MINUTE);
    assert_eq!(cluster.committed("g", "t", 0), Some(0));

    let began = simulation.elapsed();
    assert_eq!(next_batch(&simulation, &mut consumer, 2), ["c"]);
    assert_eq!(simulation.elapsed() - began, ms(1000));
    simulation.advance(MINUTE);
    assert_eq!(cluster.committed("g", "t", 0), Some(2));
    drop(consumer);
    simulation.advance(MINUTE);
    assert_eq!(cluster.committed("g", "t", 0), Some(2), "a batch that is dropped with its consumer is not finished");

    let mut consumer = simulation.consumer(&producer, member().stop_at_end());
    assert_eq!(next_batch(&simulation, &mut consumer, 2), ["c"]);
    assert!(simulation.block_on(consumer.next_batch(2, MINUTE)).unwrap().is_none());
    assert!(matches!(simulation.block_on(consumer.next_batch(0, MINUTE)), Err(Error::Config(_))));
    simulation.block_on(consumer.close(MINUTE)).unwrap();
    assert_eq!(cluster.committed("g", "t", 0), Some(3));
}

#[test]
fn the_records_of_a_cancelled_batch_come_with_the_next_call_of_any_kind() {
    let cluster = filled(1, &["a", "b"]);
    let (simulation, producer) = start(&cluster);
    let mut consumer = simulation.consumer(&producer, member());
    let cancel =
        |consumer: &mut Consumer| assert!(simulation.run_for(MINUTE, consumer.next_batch(3, 2 * MINUTE)).is_none());
    cancel(&mut consumer);
    assert_eq!(cluster.committed("g", "t", 0), Some(0));
    cluster.append("t", 0, Foreign::of(["c", "d"]));
    assert_eq!(next_batch(&simulation, &mut consumer, 3), ["a", "b", "c"]);
    cancel(&mut consumer);
    simulation.block_on(consumer.commit(MINUTE)).unwrap();
    assert_eq!(cluster.committed("g", "t", 0), Some(3));
    cancel(&mut consumer);
    assert_eq!(drain(&simulation, &mut consumer), ["d"]);
}

#[test]
fn an_error_follows_the_batch_of_the_records_before_it() {
    let cluster = filled(1, &["a"]);
    cluster.append("t", 0, Foreign::of(["b"]).corrupt());
    let (simulation, producer) = start(&cluster);
    let mut consumer = simulation.consumer(&producer, Subscription::new("t"));
    assert_eq!(next_batch(&simulation, &mut consumer, 10), ["a"]);
    assert!(matches!(simulation.block_on(consumer.next_batch(10, MINUTE)), Err(Error::Unreadable(_))));
}

#[test]
fn a_rebalance_cuts_a_batch_short_and_moves_no_partition_until_it_is_finished() {
    for_each_protocol(|member| {
        let cluster = two_partitions();
        let (simulation, producer) = start(&cluster);
        let mut worker = simulation.consumer(&producer, member.clone());
        assert!(simulation.run_for(MINUTE, worker.next_batch(10, Duration::MAX)).is_none());
        let (newcomer, _) = reader(&simulation, member);
        let batch = simulation.block_on(worker.next_batch(10, Duration::MAX)).unwrap().unwrap();
        write_round(&cluster, "new");
        simulation.advance(2 * MINUTE);
        assert_eq!((sorted(values(&batch)), batch.is_lost()), (round("old"), false));
        assert_eq!(newcomer.take(), [""; 0]);
        let rest = drain(&simulation, &mut worker);
        assert_eq!((rest.len(), sorted([rest, newcomer.take()].concat())), (1, round("new")));
    });
}

#[test]
fn a_batch_that_has_outlasted_its_membership_says_so_and_comes_again() {
    for_each_protocol(|member| {
        let cluster = two_partitions();
        let (simulation, producer) = start(&cluster);
        let mut worker = simulation.consumer(&producer, member);
        let batch = simulation.block_on(worker.next_batch(2, MINUTE)).unwrap().unwrap();
        simulation.advance(6 * MINUTE);
        assert!(batch.is_lost());
        assert!(matches!(simulation.block_on(worker.commit(MINUTE)), Err(Error::NotCommitted(_))));
        assert_eq!(sorted(next_batch(&simulation, &mut worker, 2)), round("old"));
    });
}
