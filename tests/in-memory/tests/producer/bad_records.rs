//! A record that the broker refuses for its own content fails alone.

use crate::rig::*;
use batchling::{Capacity, Cause, Error, ErrorCode, Outcome, Record, Timestamp};
use batchling_testkit::{ApiKey, Cluster, Fault, ResponseError};

/// Turns a cluster into one make of broker.
type Make = fn(&Cluster);

/// Makes of broker, and what each answers to a null key on a compacted topic.
const BROKERS: [(Make, ErrorCode); 3] = [
    (|_| {}, ErrorCode::INVALID_RECORD),
    (|cluster| cluster.cap_version(ApiKey::Produce, 7), ErrorCode::INVALID_RECORD),
    (Cluster::act_as_kafka_2_3, ErrorCode::CORRUPT_MESSAGE),
];

fn compacted(make: Make, capacity: Capacity) -> Rig {
    let cluster = cluster(1, 1);
    cluster.set_compacted(TOPIC, true);
    make(&cluster);
    Rig::sized(cluster, defaults(), capacity)
}

/// Sends `count` records, of which `spoil` changes those that are `bad`. Only those may fail, each with `code`.
#[track_caller]
fn assert_fail_alone(
    rig: &Rig,
    count: usize,
    bad: impl Fn(usize) -> bool,
    spoil: impl Fn(&str) -> Record<'_>,
    code: ErrorCode,
) {
    let values = numbered(count, 20);
    rig.simulation.block_on(async {
        for (index, value) in values.iter().enumerate() {
            rig.topic.send(if bad(index) { spoil(value) } else { Record::new(value).key("key") }).await.unwrap();
        }
    });
    let Err(Error::Undelivered(failures)) = rig.flush() else { panic!("the flush reported no failure") };
    let (bad, good): (Vec<_>, Vec<_>) = values.iter().enumerate().partition(|&(index, _)| bad(index));
    assert_eq!((failures.not_written, failures.unknown), (bad.len() as u64, 0));
    assert!(failures.topic() == Some(TOPIC) && failures.to_string().contains(TOPIC), "{failures}");
    let mut failed = rig.outcomes();
    failed.retain(|(_, outcome)| !matches!(outcome, Outcome::Delivered(_)));
    failed.sort_by(|a, b| a.0.cmp(&b.0));
    let expected = bad.iter().map(|&(_, value)| (value.clone(), Outcome::NotWritten(Cause::Broker(code))));
    assert_eq!(failed, expected.collect::<Vec<_>>());
    assert!(rig.values().iter().eq(good.iter().map(|&(_, value)| value)), "the good records are not in order, once");
}

fn keyless(value: &str) -> Record<'_> {
    Record::new(value)
}

#[test]
fn one_null_key_on_a_compacted_topic_fails_alone() {
    for (make, code) in BROKERS {
        for (capacity, bad) in [(SERVER, 0), (SERVER, 777), (GATEWAY, 1999), (DEVICE, 777)] {
            assert_fail_alone(&compacted(make, capacity), 2000, |index| index == bad, keyless, code);
        }
    }
}

#[test]
fn one_timestamp_far_ahead_fails_alone() {
    for (make, _) in BROKERS {
        let rig = compacted(make, GATEWAY);
        let ahead = Timestamp::from_unix_millis(rig.simulation.timestamp().as_unix_millis() + 86_400_000);
        let code = ErrorCode::INVALID_TIMESTAMP;
        assert_fail_alone(&rig, 2000, |index| index == 777, |value| Record::new(value).key("k").timestamp(ahead), code);
    }
}

#[test]
fn a_stream_of_bad_records_does_not_cost_a_round_trip_for_each_good_one() {
    for (number, (make, code)) in BROKERS.into_iter().enumerate() {
        let rig = compacted(make, SERVER);
        rig.simulation.set_latency(ms(50));
        assert_fail_alone(&rig, 3000, |index| index % 10 == 5, keyless, code);
        // Only the first make of broker says which records are at fault.
        let (round_trips, most) = (rig.simulation.elapsed().as_millis() / 100, if number == 0 { 100 } else { 1350 });
        assert!(round_trips <= most, "{round_trips} round trips for 2,700 good records, with broker {number}");
    }
}

#[test]
fn batches_grow_again_after_a_bad_record() {
    for (make, code) in BROKERS {
        let rig = compacted(make, GATEWAY);
        assert_fail_alone(&rig, 100, |index| index == 50, keyless, code);
        let before = rig.requests(ApiKey::Produce);
        numbered(500, 20).iter().for_each(|value| rig.topic.try_send(Record::new(value).key("key")).unwrap());
        rig.flush().unwrap();
        assert!(rig.requests(ApiKey::Produce) - before <= 10, "{}", rig.requests(ApiKey::Produce) - before);
    }
}

#[test]
fn receipts_beside_a_bad_record_give_the_right_offsets() {
    let rig = compacted(|_| {}, GATEWAY);
    let records = [Record::new("a").key("k"), Record::new("b"), Record::new("c").key("k")];
    let receipts = records.map(|record| rig.topic.try_send_tracked(record).unwrap());
    let offsets = receipts.map(|receipt| rig.simulation.block_on(receipt).map(|delivery| delivery.offset));
    assert_eq!(offsets, [Ok(Some(0)), Err(Error::NotWritten(Cause::Broker(ErrorCode::INVALID_RECORD))), Ok(Some(1))]);
}

#[test]
fn a_batch_that_a_link_corrupts_once_is_not_taken_for_a_bad_record() {
    let rig = Rig::new(cluster(1, 1), defaults());
    rig.cluster.act_as_kafka_2_3();
    rig.cluster.inject(Fault::error(ResponseError::CorruptMessage));
    rig.deliver("keyless");
    assert_eq!(rig.values(), ["keyless"]);
}

/// Sends three records, of which the second has no key. The broker writes them, and its reply is lost.
fn written_in_doubt() -> (Rig, Vec<String>) {
    let (rig, values) = (Rig::new(cluster(1, 1), defaults()).informed(), numbered(3, 20));
    rig.cluster.inject(Fault::disconnect().after_append());
    rig.topic.try_send(Record::new(&values[0]).key("key")).unwrap();
    rig.send(&values[1]);
    rig.topic.try_send(Record::new(&values[2]).key("key")).unwrap();
    rig.pass_until(|| !rig.values().is_empty());
    (rig, values)
}

#[test]
fn a_batch_in_doubt_that_is_refused_for_its_content_is_unknown_and_not_repeated() {
    // Under this limit, the first record is too large by itself.
    let changes: [fn(&Cluster); 2] = [|it| it.set_compacted(TOPIC, true), |it| it.set_max_message_bytes(80)];
    for change in changes {
        let (rig, values) = written_in_doubt();
        change(&rig.cluster);
        assert!(matches!(rig.flush(), Err(Error::Undelivered(it)) if (it.not_written, it.unknown) == (0, 3)));
        rig.topic.try_send(Record::new("later").key("key")).unwrap();
        rig.flush().unwrap();
        assert_eq!(rig.values(), [&values[..], &["later".into()]].concat());
    }
}

#[test]
fn a_written_batch_in_doubt_is_delivered_although_the_topics_limit_has_fallen() {
    let (rig, values) = written_in_doubt();
    rig.cluster.set_max_message_bytes(100);
    rig.flush().unwrap();
    rig.deliver("later");
    assert_eq!(rig.values(), [&values[..], &["later".into()]].concat());
}

#[test]
fn a_batch_that_is_too_large_is_split_although_the_reply_that_said_so_was_lost() {
    let (rig, values) = (Rig::new(cluster(1, 1), defaults()).informed(), numbered(50, 20));
    rig.cluster.set_max_message_bytes(300);
    rig.cluster.inject(Fault::disconnect().after_append());
    values.iter().for_each(|value| rig.send(value));
    rig.flush().unwrap();
    assert_eq!(rig.values(), values);
}
