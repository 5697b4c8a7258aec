use batchling::consumer::{Flaw, Position, Replies, Requester, RequesterMemory};
use batchling::{Lz4, Record};

use super::*;

/// About 40 times a buffer of 512 bytes.
fn large() -> Vec<String> {
    numbered("a value of some length ", 600)
}

/// How many fetches have asked for an offset of the first `records`.
fn downloads(cluster: &Cluster, partition: i32, records: usize) -> usize {
    let fetches = cluster.requests().into_iter().flat_map(|request| request.fetches);
    fetches.filter(|(_, index, offset)| *index == partition && *offset < records as i64).count()
}

fn with_lz4(simulation: &Simulation, bytes: usize) -> Consumer {
    let memory = leak(ConsumerMemory::<256>::new()).with_lz4(vec![0; bytes].leak());
    Consumer::new(&simulation.producer_with(config(), DEVICE), Subscription::new("t"), memory).unwrap()
}

#[test]
fn a_large_batch_is_downloaded_twice_on_any_socket_however_slowly_it_is_read() {
    for (sockets, takes_turns, transfer, pace) in [(1, false, 1, 0), (1, true, 100, 300), (8, false, 1000, 5000)] {
        let cluster = Cluster::new(1).with_topic("t", 1);
        [Foreign::of(large()), Foreign::of(["after"])].into_iter().for_each(|batch| cluster.append("t", 0, batch));
        let simulation = Simulation::new(&cluster);
        simulation.set_max_transfer(transfer);
        let (producer, mut runner) = simulation.producer_and_runner(config(), Capacity { sockets, ..DEVICE });
        let (duplex, turn_taking) = (simulation.transport(), simulation.turn_taking_transport());
        simulation.spawn(async move {
            if takes_turns { runner.run(turn_taking).await } else { runner.run_with(|| duplex.clone()).await }
        });
        let mut consumer =
            Consumer::new(&producer, Subscription::new("t"), leak(ConsumerMemory::<512>::new())).unwrap();
        for (index, value) in large().into_iter().chain(["after".into()]).enumerate() {
            assert_eq!(next(&simulation, &mut consumer), Ok(Some(value)));
            simulation.advance(ms(if index < 50 { pace } else { 0 }));
        }
        assert_eq!(downloads(&cluster, 0, 600), 2, "on {sockets} sockets");
    }
}

#[test]
fn large_batches_in_several_partitions_are_each_downloaded_twice() {
    let cluster = Cluster::new(2).with_topic("t", 4);
    (0..4).for_each(|partition| cluster.append("t", partition, Foreign::of(large())));
    let simulation = Simulation::new(&cluster);
    let mut consumer = on_device(&simulation, Subscription::new("t").stop_at_end());
    assert_eq!(sorted(drain(&simulation, &mut consumer)), sorted(cluster.values("t")));
    let batch_bytes = 600 * 35;
    assert!(simulation.stats().bytes_received < 4 * 2 * batch_bytes + 8000, "{:?}", simulation.stats());
}

#[test]
fn a_handler_that_waits_for_the_shared_socket_gets_it_and_misses_nothing() {
    let cluster = Cluster::new(1).with_topic("t", 1).with_topic("out", 1);
    cluster.append("t", 0, Foreign::of(large()));
    let simulation = Simulation::new(&cluster);
    let mut consumer = on_device(&simulation, Subscription::new("t").commit_as("g"));
    let out = consumer.producer().topic("out").unwrap();
    for (index, value) in large().into_iter().enumerate() {
        assert_eq!(next(&simulation, &mut consumer), Ok(Some(value)));
        let began = simulation.elapsed();
        match index {
            100 => _ = simulation.block_on(out.try_send_tracked(Record::new("done")).unwrap()).unwrap(),
            200 => simulation.block_on(consumer.commit(MINUTE)).unwrap(),
            _ => {}
        }
        assert!(simulation.elapsed() - began < ms(1200), "at {index}");
    }
    assert_eq!(downloads(&cluster, 0, 600), 4);
}

#[test]
fn an_application_that_stops_reading_holds_up_no_record_for_longer_than_a_request_may_take() {
    let cluster = Cluster::new(1).with_topic("t", 1).with_topic("out", 1);
    cluster.append("t", 0, Foreign::of(large()));
    let simulation = Simulation::new(&cluster);
    let mut consumer = on_device(&simulation, Subscription::new("t"));
    (0..100).for_each(|_| _ = next(&simulation, &mut consumer));
    consumer.producer().topic("out").unwrap().try_send(Record::new("reading")).unwrap();
    simulation.advance(ms(31_000));
    assert_eq!(cluster.values("out"), ["reading"]);
    assert_eq!(drain(&simulation, &mut consumer), large()[100..]);
}

#[test]
fn a_seek_a_cut_or_a_suspension_within_a_large_batch_loses_and_repeats_nothing() {
    let cluster = Cluster::new(1).with_topic("t", 1);
    cluster.append("t", 0, Foreign::of(large()));
    let simulation = Simulation::new(&cluster);
    let mut consumer = on_device(&simulation, Subscription::new("t"));
    for (index, value) in large().into_iter().enumerate() {
        assert_eq!(next(&simulation, &mut consumer), Ok(Some(value)));
        match index {
            100 => consumer.seek("t", 0, Position::Offset(101)).unwrap(),
            200 => simulation.cut_after_receiving(700),
            300 => {
                simulation.block_on(consumer.producer().suspend(MINUTE));
                consumer.producer().resume();
            }
            _ => {}
        }
    }
    assert_eq!(downloads(&cluster, 0, 600), 5);
}

#[test]
fn lz4_is_read_with_no_allocator_in_blocks_that_cut_through_records() {
    let mut random = fastrand::Rng::with_seed(4);
    let noise = Vec::from_iter((0..40).map(|_| String::from_iter((0..100).map(|_| random.alphanumeric()))));
    for (block, transfer) in [(1, 1000), (7, 1), (100, 50), (900, 1000)] {
        let cluster = Cluster::new(1).with_topic("t", 1);
        cluster.append("t", 0, Foreign::of(&large()[..if block < 100 { 30 } else { 600 }]).lz4(block));
        cluster.append("t", 0, Foreign::of(["plain"]));
        cluster.append("t", 0, Foreign::of(&noise).lz4(block.max(100)));
        (0..5).for_each(|_| cluster.append("t", 0, Foreign::of(["z".repeat(90)]).lz4(100)));
        let simulation = Simulation::new(&cluster);
        simulation.set_max_transfer(transfer);
        assert_eq!(drain(&simulation, &mut with_lz4(&simulation, 2048)), cluster.values("t"));
        assert_eq!(downloads(&cluster, 0, 30), 2);
    }
}

#[test]
fn what_a_device_compresses_another_reads() {
    let cluster = Cluster::new(1).with_topic("t", 1);
    let simulation = Simulation::new(&cluster);
    let (producer, mut runner) = simulation.producer_and_runner(config(), Capacity { buffer: 2048, ..DEVICE });
    runner.compress_lz4(leak(Lz4::<256>::new()));
    let (transport, topic) = (simulation.transport(), producer.topic("t").unwrap());
    simulation.spawn(async move { runner.run(transport).await });
    large().iter().for_each(|value| simulation.block_on(topic.send(Record::new(value))).unwrap());
    assert_eq!(drain(&simulation, &mut with_lz4(&simulation, 512)), large());
    assert!(cluster.batches().iter().any(|batch| format!("{:?}", batch.compression) == "Lz4"));
}

#[test]
fn an_lz4_batch_that_cannot_be_read_says_why_and_hands_over_nothing() {
    for (batch, flaw, offsets) in [
        (Foreign::of(large()).lz4(1100), Flaw::BlockTooLarge, 0..600),
        (Foreign::of(large()).lz4(100).corrupt(), Flaw::Corrupt, 0..600),
        (Foreign::of(["z".repeat(300)]).lz4(100), Flaw::TooLarge(398), 0..1),
    ] {
        let cluster = Cluster::new(1).with_topic("t", 1);
        [batch, Foreign::of(["after"]).lz4(100)].into_iter().for_each(|batch| cluster.append("t", 0, batch));
        let simulation = Simulation::new(&cluster);
        let mut consumer = with_lz4(&simulation, 1024);
        let Err(Error::Unreadable(unreadable)) = next(&simulation, &mut consumer) else { panic!("{flaw:?}") };
        assert_eq!((unreadable.flaw(), unreadable.offsets()), (flaw, offsets));
        consumer.skip(&unreadable).unwrap();
        assert_eq!(drain(&simulation, &mut consumer), ["after"]);
    }
}

#[test]
fn a_devices_reply_is_found_in_a_large_compressed_batch_of_others() {
    let cluster = Cluster::new(3).with_topic("asks", 1).with_topic("t", 3);
    let simulation = Simulation::new(&cluster);
    let asks = simulation.producer_with(config(), DEVICE).topic("asks").unwrap();
    let memory = leak(RequesterMemory::<64, 1, 256, 3>::new()).with_lz4(vec![0; 512].leak());
    let requester = Requester::new(&asks, Replies::on("t").from_any_partition(), memory).unwrap();
    for partition in [2, 1] {
        let pending = simulation.block_on(requester.send(Record::new("?"), None)).unwrap();
        simulation.advance(ms(500));
        let id = cluster.records("asks").pop().unwrap().headers.remove(0).1.unwrap();
        cluster.set_leader("t", 1, 1);
        cluster.append("t", partition, Foreign::of(large()).lz4(200));
        cluster.append("t", partition, Foreign::of(["!"]).header("kafka_correlationId", id).lz4(200));
        assert_eq!(simulation.block_on(pending).unwrap().value(), Some(&b"!"[..]));
    }
    assert_eq!(requester.dropped_replies(), 1200);
    let offsets = cluster.requests().into_iter().flat_map(|request| request.fetches).map(|(.., offset)| offset);
    assert_eq!(offsets.filter(|offset| (1..600).contains(offset)).count(), 2);
}
