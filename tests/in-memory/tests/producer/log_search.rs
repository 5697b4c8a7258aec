//! Looking in the log for a batch in doubt that the broker has forgotten.

use crate::rig::*;
use batchling::{Acks, Cause, Config, Delivery, ErrorCode, Lz4, Outcome, Record, Timestamp};
use batchling_testkit::{ApiKey, Compression, Fault, Foreign, ResponseError, UnknownProducer};
use std::time::Duration;

const WEEKEND: Duration = Duration::from_secs(60 * 3600);

/// The copies of a record in the log, and whether its delivery is flagged.
const ONCE: (usize, bool) = (1, false);
const ONCE_FLAGGED: (usize, bool) = (1, true);
const TWICE_FLAGGED: (usize, bool) = (2, true);

/// A producer that has had one record acknowledged.
fn started(config: Config) -> Rig {
    let rig = Rig::new(cluster(2, 1), config);
    rig.deliver("known");
    rig
}

/// Sends `record`, which gets no reply, and suspends the producer.
fn lose(rig: &Rig, record: Record<'_>, is_written: bool) {
    rig.cluster.inject(if is_written { Fault::hang().after_append() } else { Fault::hang() });
    rig.topic.try_send(record).unwrap();
    rig.pass(secs(1));
    rig.simulation.block_on(rig.producer.suspend(ms(0)));
}

/// Leaves the record "unsure" in doubt for so long that the broker forgets the producer.
fn after_weekend(rig: Rig, is_written: bool) -> Rig {
    lose(&rig, Record::new("unsure"), is_written);
    rig.pass(WEEKEND);
    rig
}

/// Resumes, and gives what has become of "unsure". The offset that is reported must hold it.
#[track_caller]
fn resume(rig: &Rig) -> (usize, bool) {
    rig.producer.resume();
    rig.flush().unwrap();
    let Delivery { offset, may_repeat, .. } = rig.delivery("unsure");
    let records = rig.cluster.records(TOPIC).into_iter().filter(|it| it.value.as_deref() == Some(b"unsure"));
    let offsets = Vec::from_iter(records.map(|record| record.offset as u64));
    assert!(offsets.contains(&offset.unwrap()), "it is at {offsets:?}, and not at {offset:?}");
    (offsets.len(), may_repeat)
}

/// Has another producer write so many batches of about a kilobyte.
fn append_foreign(rig: &Rig, batches: usize) {
    (0..batches).for_each(|_| rig.cluster.append(TOPIC, 0, Foreign::of([[b'x'; 100]; 10])));
}

fn fetched_offsets(rig: &Rig) -> Vec<i64> {
    rig.cluster.requests().into_iter().flat_map(|request| request.fetches).map(|(.., offset)| offset).collect()
}

#[test]
fn a_batch_that_is_found_is_delivered_with_its_offset_and_not_sent_again() {
    let rig = started(defaults());
    append_foreign(&rig, 100);
    let rig = after_weekend(rig, true);
    append_foreign(&rig, 100);
    assert_eq!((resume(&rig), rig.requests(ApiKey::Produce)), (ONCE, 2));
    rig.deliver("later");
    assert_eq!((rig.delivery("later").offset, rig.cluster.producers_forgotten()), (Some(2002), 1));
}

#[test]
fn the_search_begins_at_the_last_acknowledged_record() {
    let rig = Rig::new(cluster(1, 1), defaults());
    rig.cluster.append(TOPIC, 0, Foreign::of(["x"]).spanning(i32::MAX.into()));
    rig.cluster.append(TOPIC, 0, Foreign::of(["x"]).spanning(i32::MAX.into()));
    append_foreign(&rig, 100);
    rig.deliver("known");
    let rig = after_weekend(rig, true);
    assert_eq!((resume(&rig), fetched_offsets(&rig)), (ONCE, vec![(1 << 32) + 998]));
}

#[test]
fn a_batch_that_is_absent_is_sent_unflagged() {
    for rig in [started(defaults()), Rig::new(cluster(1, 1), defaults())] {
        let rig = after_weekend(rig, false);
        append_foreign(&rig, 100);
        assert_eq!(resume(&rig), ONCE);
    }
}

#[test]
fn a_batch_is_found_whatever_the_broker_answers_to_a_forgotten_producer() {
    for answer in [UnknownProducer::OutOfOrder, UnknownProducer::UnknownId] {
        // A broker that forgets so soon is noticed only by its answer.
        let rig = started(defaults());
        rig.cluster.set_unknown_producer(answer);
        lose(&rig, Record::new("unsure"), true);
        rig.cluster.forget_producers();
        assert_eq!(resume(&rig), ONCE);
    }
}

#[test]
fn a_batch_that_the_broker_remembers_is_sent_again_with_no_search() {
    let rig = started(defaults());
    lose(&rig, Record::new("unsure"), true);
    rig.pass(22 * HOUR);
    assert_eq!((resume(&rig), rig.requests(ApiKey::ListOffsets)), (ONCE, 0));
}

#[test]
fn a_first_batch_is_found_by_its_time_or_else_from_the_end_of_the_log() {
    for (is_stamped, is_clock_ahead) in [(true, false), (true, true), (false, false)] {
        let rig = Rig::new(cluster(1, 1), defaults().log_search_bytes(450_000));
        rig.simulation.set_wall_clock_known(is_stamped);
        append_foreign(&rig, 500);
        rig.pass(HOUR);
        let mut record = Record::new("unsure");
        if is_clock_ahead {
            rig.cluster.use_log_append_time();
            let ahead = rig.simulation.timestamp().as_unix_millis() + 1_800_000;
            record = record.timestamp(Timestamp::from_unix_millis(ahead));
        }
        lose(&rig, record, true);
        append_foreign(&rig, 150);
        rig.pass(WEEKEND);
        assert_eq!(resume(&rig), ONCE);
        assert_eq!(fetched_offsets(&rig)[0] == 5000, is_stamped && !is_clock_ahead);
    }
}

#[test]
fn an_absent_batch_is_flagged_while_an_old_request_may_still_arrive() {
    let rig = Rig::new(cluster(1, 1), defaults());
    rig.simulation.set_wall_clock_known(false);
    rig.cluster.inject(Fault::delay(secs(700)));
    rig.send("unsure");
    assert_eq!(resume(&rig), ONCE_FLAGGED);
    rig.pass(HOUR);
    assert_eq!(rig.values(), ["unsure"; 2]);
}

/// Such offsets may have been above the high watermark, where no fetch sees them.
#[test]
fn an_absent_batch_is_flagged_if_it_lands_behind_offsets_that_were_not_read() {
    let rig = after_weekend(started(defaults()), false);
    rig.producer.resume();
    rig.pass_until(|| rig.requests(ApiKey::Fetch) > 0);
    append_foreign(&rig, 1);
    assert_eq!(resume(&rig), ONCE_FLAGGED);
}

#[test]
fn a_search_stops_at_its_limit() {
    for (limit, expected) in [(0, TWICE_FLAGGED), (50_000, TWICE_FLAGGED), (150_000, ONCE)] {
        let rig = started(defaults().log_search_bytes(limit));
        append_foreign(&rig, 100);
        let rig = after_weekend(rig, true);
        let before = rig.simulation.stats().bytes_received;
        assert_eq!(resume(&rig), expected, "with a limit of {limit}");
        assert!(rig.simulation.stats().bytes_received - before < limit + 2000);
        assert_eq!(rig.requests(ApiKey::ListOffsets) > 0, limit > 0);
    }
}

#[test]
fn a_device_searches_only_if_it_is_asked_to() {
    for (config, expected) in [(defaults(), TWICE_FLAGGED), (defaults().log_search_bytes(10_000), ONCE)] {
        let rig = Rig::sized(cluster(1, 1), config, DEVICE);
        rig.simulation.set_max_transfer(7);
        rig.deliver("known");
        append_foreign(&rig, 3);
        assert_eq!(resume(&after_weekend(rig, true)), expected);
    }
}

#[test]
fn a_producer_that_is_not_idempotent_does_not_search() {
    let rig = after_weekend(started(defaults().acks(Acks::Leader)), true);
    assert_eq!((resume(&rig), rig.requests(ApiKey::ListOffsets)), (TWICE_FLAGGED, 0));
}

#[test]
fn without_the_right_to_read_the_batch_is_sent_at_once_and_no_wait_ends() {
    let rig = after_weekend(started(defaults().discard_refused(true)), true);
    rig.cluster.deny_reads(TOPIC);
    let before = rig.simulation.elapsed();
    assert_eq!((resume(&rig), rig.requests(ApiKey::Fetch), rig.producer.trouble()), (TWICE_FLAGGED, 1, None));
    assert!(rig.simulation.elapsed() - before < ms(100));
}

#[test]
fn a_broker_that_offers_no_fetch_is_not_asked() {
    for api in [ApiKey::Fetch, ApiKey::ListOffsets] {
        let rig = after_weekend(started(defaults()), true);
        rig.cluster.cap_version(api, -1);
        assert_eq!(resume(&rig), TWICE_FLAGGED);
    }
    let rig = after_weekend(started(defaults()), true);
    rig.cluster.cap_version(ApiKey::Fetch, 4);
    assert_eq!(resume(&rig), ONCE);
}

#[test]
fn retention_leaves_the_doubt_open_unless_it_has_spared_the_batch() {
    for (log_start, expected) in [(1, ONCE), (2, TWICE_FLAGGED)] {
        let rig = after_weekend(started(defaults()), true);
        append_foreign(&rig, 1);
        rig.cluster.delete_records_before(TOPIC, 0, log_start);
        assert_eq!(resume(&rig), expected);
    }
}

#[test]
fn compaction_leaves_the_doubt_open() {
    for batches_behind in [0, 1] {
        let rig = after_weekend(started(defaults()), true);
        append_foreign(&rig, batches_behind);
        rig.cluster.remove_batch(TOPIC, 0, 1);
        assert_eq!(resume(&rig), ONCE_FLAGGED);
    }
}

#[test]
fn the_acknowledged_offset_of_a_deleted_topic_proves_nothing() {
    let rig = Rig::new(cluster(1, 1), defaults());
    append_foreign(&rig, 2);
    rig.deliver("known");
    rig.cluster.recreate_topic(TOPIC, 1);
    let rig = after_weekend(rig, true);
    append_foreign(&rig, 3);
    assert_eq!(resume(&rig), TWICE_FLAGGED);
}

#[test]
fn a_search_goes_on_after_a_new_leader_or_a_lost_link() {
    let faults: [fn(&Rig); 4] = [
        |rig| rig.cluster.set_leader(TOPIC, 0, 2),
        |rig| rig.simulation.cut_after_receiving(5000),
        |rig| rig.simulation.half_open_connections(),
        |rig| {
            rig.simulation.go_offline();
            rig.simulation.cut_connections();
            rig.pass(HOUR / 2);
            rig.simulation.go_online();
        },
    ];
    for fault in faults {
        let rig = started(defaults());
        append_foreign(&rig, 100);
        let rig = after_weekend(rig, true);
        rig.producer.resume();
        rig.pass_until(|| rig.requests(ApiKey::Fetch) > 0);
        fault(&rig);
        assert_eq!(resume(&rig), ONCE);
    }
}

#[test]
fn a_search_that_keeps_failing_is_given_up_within_two_timeouts() {
    let faults =
        [Fault::error(ResponseError::KafkaStorageError), Fault::disconnect(), Fault::hang(), Fault::delay(secs(25))];
    for (fault, api) in faults.into_iter().flat_map(|it| [(it.clone(), ApiKey::Fetch), (it, ApiKey::ListOffsets)]) {
        let rig = Rig::new(cluster(1, 1), defaults());
        rig.simulation.set_wall_clock_known(false);
        let rig = after_weekend(rig, true);
        append_foreign(&rig, 150);
        // Slow answers to ListOffsets alone leave time to find the batch.
        rig.cluster.inject(Fault::delay(secs(20)).on(ApiKey::Fetch).times(usize::from(api != ApiKey::Fetch)));
        rig.cluster.inject(fault.clone().on(api).always());
        let before = rig.simulation.elapsed();
        assert_eq!(resume(&rig), TWICE_FLAGGED, "{fault:?} on {api:?}");
        assert!(rig.simulation.elapsed() - before < secs(70));
    }
}

#[test]
fn a_copy_that_is_found_after_a_blind_resend_is_flagged() {
    let rig = after_weekend(started(defaults()), true);
    rig.cluster.delete_records_before(TOPIC, 0, 2);
    rig.cluster.inject(Fault::disconnect().after_append());
    assert_eq!((resume(&rig), rig.requests(ApiKey::Produce)), (TWICE_FLAGGED, 3));
}

#[test]
fn other_partitions_carry_on_during_a_search() {
    let rig = Rig::new(cluster(1, 2), defaults());
    rig.send_to(0, "known");
    rig.flush().unwrap();
    append_foreign(&rig, 400);
    lose(&rig, Record::new("unsure").partition(0), true);
    rig.pass(WEEKEND);
    rig.send_to(1, "other");
    assert_eq!(resume(&rig), ONCE);
    assert_eq!(Vec::from_iter(rig.outcomes().into_iter().map(|it| it.0)), ["known", "other", "unsure"]);
}

#[test]
fn a_close_during_a_search_calls_the_batch_unknown() {
    let rig = after_weekend(started(defaults()), true);
    rig.cluster.inject(Fault::hang().on(ApiKey::Fetch));
    rig.producer.resume();
    rig.simulation.block_on(rig.producer.close(secs(1))).unwrap_err();
    assert_eq!(rig.outcome("unsure"), Outcome::Unknown(Cause::Closed));
}

#[test]
fn of_five_batches_in_doubt_only_the_absent_ones_are_sent() {
    for written in 0..=5 {
        let (rig, values) = (started(defaults().batch_size(0)), numbered(5, 1));
        (0..written).for_each(|_| rig.cluster.inject(Fault::delay(ms(0))));
        rig.cluster.inject(Fault::hang());
        rig.simulation.set_latency(ms(100));
        rig.send_all(&values);
        rig.pass(ms(150));
        rig.simulation.block_on(rig.producer.suspend(ms(0)));
        rig.cluster.clear_faults();
        rig.pass(WEEKEND);
        assert_eq!((rig.values().len(), rig.outcomes().len()), (1 + written, 1));
        let before = rig.cluster.batches().len();
        rig.producer.resume();
        rig.flush().unwrap();
        assert_eq!((&rig.values()[1..], rig.cluster.batches().len() - before), (&values[..], 5 - written));
        for (offset, value) in (1..).zip(&values) {
            assert_eq!((rig.delivery(value).offset, rig.delivery(value).may_repeat), (Some(offset), false));
        }
    }
}

#[test]
fn a_compressed_batch_is_found() {
    let rig = Rig::with(cluster(1, 1), defaults(), |simulation, config| {
        let ((producer, mut runner), transport) =
            (simulation.producer_and_runner(config, GATEWAY), simulation.transport());
        runner.compress_with(Lz4::boxed());
        simulation.spawn(async move { runner.run_with(|| transport.clone()).await });
        producer
    });
    rig.deliver(&"known".repeat(100));
    rig.send(&"first".repeat(100));
    let rig = after_weekend(rig, true);
    assert_eq!(resume(&rig), ONCE);
    assert_eq!(Vec::from_iter(rig.cluster.batches().iter().map(|batch| batch.compression)), [Compression::Lz4; 2]);
}

/// The offsets alone would call the first batch delivered, because another producer's records leave room for it.
#[test]
fn the_log_tells_whether_an_overtaken_batch_was_written() {
    for is_written in [false, true] {
        let rig = started(defaults().batch_size(0));
        rig.cluster.forget_producers();
        append_foreign(&rig, 1);
        let error = Fault::error(ResponseError::RequestTimedOut);
        rig.cluster.inject(if is_written { error.after_append() } else { error });
        ["first", "second"].into_iter().for_each(|value| rig.send(value));
        assert_eq!(rig.flush().is_ok(), is_written);
        assert_eq!(rig.values().contains(&"first".into()), is_written);
        match is_written {
            true => assert_eq!(rig.delivery("first").offset, Some(11)),
            false => assert_eq!(
                rig.outcome("first"),
                Outcome::Unknown(Cause::Broker(ErrorCode::OUT_OF_ORDER_SEQUENCE_NUMBER))
            ),
        }
    }
}

#[test]
fn a_batch_that_too_few_replicas_have_is_not_delivered_by_a_search() {
    let rig = started(defaults());
    rig.cluster.inject(Fault::error(ResponseError::NotEnoughReplicasAfterAppend).after_append());
    rig.cluster.inject(Fault::error(ResponseError::NotEnoughReplicas).always());
    rig.topic.try_send(Record::new("unsure").timestamp(Timestamp::from_unix_secs(1_000_000_000))).unwrap();
    assert_eq!(rig.obstacle(secs(10)), Cause::Broker(ErrorCode::NOT_ENOUGH_REPLICAS));
}
