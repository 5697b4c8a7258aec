//! Learning what became of each record.

use crate::rig::*;
use batchling::{Capacity, Cause, Error, ErrorCode, LinkState, Outcome, Record, Topic};
use batchling_testkit::{Fault, ResponseError, Simulation};
use embassy_futures::{join::join, poll_once};
use std::sync::{Arc, Mutex};

#[test]
fn the_callback_and_the_receipt_both_say_where_a_record_landed() {
    let rig = Rig::new(cluster(2, 3), defaults());
    let values = numbered(30, 2);
    let receipts: Vec<_> = values.iter().map(|value| rig.topic.try_send_tracked(Record::new(value)).unwrap()).collect();
    for (value, receipt) in values.iter().zip(receipts) {
        assert_eq!(rig.simulation.block_on(receipt), Ok(rig.delivery(value)));
    }
    for (record, value) in rig.cluster.records(TOPIC).iter().zip(rig.values()) {
        let delivery = rig.delivery(&value);
        assert_eq!((delivery.partition, delivery.offset), (record.partition as u32, Some(record.offset as u64)));
    }
}

#[test]
fn a_discarded_record_is_not_written_after_a_refusal_and_unknown_after_a_vague_error() {
    let rig = Rig::new(cluster(1, 1), defaults().discard_refused(true));
    for (error, expected) in [
        (ResponseError::InvalidRecord, Error::NotWritten(Cause::Broker(ErrorCode::INVALID_RECORD))),
        (ResponseError::UnknownServerError, Error::Unknown(Cause::Broker(ErrorCode::UNKNOWN_SERVER_ERROR))),
    ] {
        rig.cluster.inject(Fault::error(error));
        let receipt = rig.topic.try_send_tracked(Record::new("refused")).unwrap();
        assert_eq!(rig.simulation.block_on(receipt), Err(expected));
    }
    assert!(rig.flush().is_err());
    rig.deliver("next");
    assert_eq!(rig.values(), ["next"]);
}

#[test]
fn a_refusal_after_a_lost_reply_is_still_unknown() {
    let rig = Rig::new(cluster(1, 1), defaults());
    rig.cluster.inject(Fault::disconnect());
    rig.cluster.inject(Fault::error(ResponseError::InvalidRecord));
    rig.send("unsure");
    assert!(rig.flush().is_err());
    assert_eq!(rig.outcome("unsure"), Outcome::Unknown(Cause::Broker(ErrorCode::INVALID_RECORD)));
}

#[test]
fn a_flush_reports_failures_that_nobody_was_watching_for_once() {
    let cluster = cluster(1, 2);
    let simulation = Simulation::new(&cluster);
    let producer = simulation.producer(defaults().expiry(secs(10)));
    let send = |count| (0..count).for_each(|_| producer.topic(TOPIC).unwrap().try_send(Record::new("")).unwrap());
    send(30);
    simulation.advance(secs(1));
    cluster.stop_broker(1);
    simulation.advance(secs(1));
    send(60);
    simulation.advance(secs(60));
    send(10);

    let (first, second) = simulation.block_on(join(producer.flush(HOUR), producer.flush(HOUR)));
    let Err(Error::Undelivered(failures)) = first else { panic!("{first:?}") };
    assert_eq!((failures.not_written, failures.unknown, failures.cause), (70, 0, Cause::Expired));
    assert_eq!((second, cluster.records(TOPIC).len()), (first, 30));
    assert_eq!(simulation.block_on(producer.flush(HOUR)), Ok(()));
}

#[test]
fn a_flush_that_times_out_keeps_its_records() {
    let rig = Rig::new(cluster(1, 1), defaults());
    rig.cluster.stop_broker(1);
    rig.send("kept");
    assert_eq!(rig.obstacle(secs(60)), Cause::Refused);
    rig.cluster.start_broker(1);
    rig.flush().unwrap();
    assert_eq!(rig.values(), ["kept"]);
}

#[test]
fn a_limit_on_retries_is_kept() {
    let rig = Rig::new(cluster(1, 1), defaults().retries(3));
    rig.cluster.inject(Fault::error(ResponseError::NotEnoughReplicas).always());
    rig.send("doomed");
    assert!(rig.flush().is_err());
    assert_eq!(rig.outcome("doomed"), Outcome::NotWritten(Cause::Broker(ErrorCode::NOT_ENOUGH_REPLICAS)));
    assert_eq!(rig.cluster.batches().len(), 4);
}

#[test]
fn with_no_retries_a_record_goes_out_once_even_if_a_suspend_cuts_it_short() {
    let rig = Rig::new(cluster(1, 1), defaults().idempotence(false).retries(0));
    rig.cluster.inject(Fault::hang().after_append());
    rig.send("once");
    rig.pass(secs(1));
    rig.simulation.block_on(rig.producer.suspend(secs(1)));
    rig.producer.resume();
    assert!(rig.flush().is_err());
    assert_eq!((rig.values(), rig.outcome("once")), (vec!["once".into()], Outcome::Unknown(Cause::Disconnected)));
}

#[test]
fn a_callback_can_send() {
    let cluster = cluster(1, 1).with_topic("failed", 1);
    let (simulation, failed) = (Simulation::new(&cluster), Arc::new(Mutex::new(None::<Topic>)));
    let handle = Arc::clone(&failed);
    let producer = simulation.producer(defaults().on_outcome(move |settled| {
        for record in settled.records().filter(|record| record.outcome().into_result().is_err()) {
            let value = record.value().unwrap().to_vec();
            handle.lock().unwrap().as_ref().unwrap().try_send(Record::new(&value)).unwrap();
        }
    }));
    *failed.lock().unwrap() = producer.topic("failed").ok();
    cluster.inject(Fault::error(ResponseError::InvalidRecord));
    producer.topic(TOPIC).unwrap().try_send(Record::new("refused")).unwrap();
    simulation.advance(secs(1));
    assert_eq!(cluster.values("failed"), ["refused"]);
    failed.lock().unwrap().take();
}

#[test]
fn a_close_delivers_what_it_can_and_then_takes_no_more() {
    let rig = Rig::new(cluster(2, 2), defaults().linger(HOUR));
    rig.send("last");
    rig.simulation.block_on(rig.producer.close(secs(1))).unwrap();
    assert_eq!(rig.values(), ["last"]);
    assert_eq!(rig.topic.try_send(Record::new("late")), Err(Error::Closed));
    assert_eq!((rig.producer.link_state(), rig.simulation.stats().open_sockets), (LinkState::Closed, 0));
}

#[test]
fn a_close_ends_the_wait_of_a_sender() {
    let rig = Rig::sized(cluster(1, 1), defaults(), DEVICE);
    rig.simulation.go_offline();
    rig.fill(100);
    let (sent, _) = rig.simulation.block_on(join(rig.topic.send(Record::new(&[7; 200])), rig.producer.close(secs(1))));
    assert_eq!(sent, Err(Error::Closed));
}

#[test]
fn a_close_goes_on_when_dropped_and_a_later_one_hands_the_records_back() {
    let rig = Rig::new(cluster(1, 1), defaults());
    rig.simulation.go_offline();
    rig.send("left");
    assert!(poll_once(rig.producer.close(secs(1))).is_pending());
    assert!(matches!(rig.flush(), Err(Error::Undelivered(_))));
    let undelivered = rig.simulation.block_on(rig.producer.close(HOUR)).unwrap_err();
    assert_eq!(undelivered.batches().map(|batch| batch.count()).sum::<usize>(), 1);
    assert!(rig.simulation.block_on(rig.producer.close(HOUR)).is_ok());
}

#[test]
fn dropping_the_runner_settles_every_record() {
    let simulation = Simulation::new(&cluster(1, 1));
    let (producer, runner) = simulation.producer_and_runner(defaults(), DEVICE);
    let receipt = producer.topic(TOPIC).unwrap().try_send_tracked(Record::new("left")).unwrap();
    drop(runner);
    assert_eq!(simulation.block_on(receipt), Err(Error::NotWritten(Cause::Closed)));
}

#[test]
fn the_runner_can_be_dropped_at_any_await_and_run_again() {
    let rig = Rig::with(cluster(3, 1), defaults(), |simulation, config| {
        let (producer, mut runner) = simulation.producer_and_runner(config, DEVICE);
        let (clock, transport) = (simulation.clock(), simulation.transport());
        simulation.set_send_buffer(200);
        simulation.spawn(async move {
            for limit in (0..40).cycle() {
                if clock.timeout(ms(limit), runner.run(transport.clone())).await.is_some() {
                    break;
                }
            }
        });
        producer
    });
    let values = numbered(2000, 50);
    rig.send_all(&values);
    rig.flush().unwrap();
    assert_eq!(rig.values(), values);
    assert!(rig.simulation.stats().connects > 30);
}

/// Drops half of the sends, and of the waits for their receipts, wherever they have got to.
fn drop_futures(records: usize) {
    let cluster = cluster(2, 4);
    let simulation = Simulation::new(&cluster);
    let producer = simulation.producer_with(defaults().linger(ms(0)), Capacity { waits: 64, sockets: 2, ..DEVICE });
    let (topic, clock, mut random) = (producer.topic(TOPIC).unwrap(), simulation.clock(), fastrand::Rng::with_seed(1));
    let mut accepted = Vec::new();
    simulation.block_on(async {
        for number in 0..records {
            let value = format!("{number:0width$}", width = if random.u8(..50) == 0 { 600 } else { 8 });
            let patience = if random.bool() { HOUR } else { ms(random.u64(..3)) };
            let Some(receipt) = clock.timeout(patience, topic.send_tracked(Record::new(&value))).await else {
                continue;
            };
            accepted.push(value);
            match random.u8(..100) {
                0 => _ = clock.timeout(patience, receipt.unwrap().within(HOUR)).await,
                1 => _ = clock.timeout(patience, producer.flush(HOUR)).await,
                _ => _ = poll_once(receipt.unwrap()),
            }
        }
        producer.flush(HOUR).await.unwrap();
    });
    assert!(accepted.len() < records, "no send was dropped");
    let mut stored = cluster.values(TOPIC);
    stored.sort_by_cached_key(|value| value.parse::<usize>().unwrap());
    assert!(stored == accepted && cluster.violations().is_empty());

    // Every page, receipt and place among the waiters is free again.
    assert_eq!(producer.pool_usage().used, 0);
    let receipts = (0..64).map(|_| topic.try_send_tracked(Record::null()).unwrap());
    let mut flushes: Vec<_> = (0..64).map(|_| Box::pin(producer.flush(HOUR))).collect();
    let _held: Vec<_> = receipts.collect();
    assert!(flushes.iter_mut().all(|flush| poll_once(flush).is_pending()));
}

#[test]
fn dropped_futures_leak_nothing_and_queue_nothing() {
    drop_futures(10_000);
}

#[test]
#[ignore = "takes a while; `tests/run simulation-producer` runs it"]
fn a_million_dropped_futures_leak_nothing() {
    drop_futures(1_000_000);
}
