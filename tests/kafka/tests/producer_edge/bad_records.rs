//! A record that the broker refuses for its content fails alone.

use std::time::UNIX_EPOCH;

use batchling_std::{Cause, ErrorCode, Timestamp};

use super::*;

const COUNT: usize = 20_000;
const BAD: usize = 12_345;

#[track_caller]
fn assert_it_fails_alone(configs: &[(&str, &str)], code: ErrorCode, spoil: fn(Record<'_>) -> Record<'_>) {
    let name = KAFKA.new_topic(3, configs);
    let topic = open(builder(direct()), &name);
    send_numbered(&topic, 0..BAD, 100);
    let mut receipt = topic.send_tracked(spoil(Record::new(&value(BAD, 100)))).unwrap();
    send_numbered(&topic, BAD + 1..COUNT, 100);

    let Err(Error::Undelivered(failures)) = topic.producer().flush(patience()) else { panic!("nothing failed") };
    assert_eq!((failures.not_written, failures.unknown), (1, 0));
    assert_eq!(receipt.wait_within(patience()), Err(Error::NotWritten(Cause::Broker(code))));
    assert_stored(&KAFKA, &name, (0..COUNT).filter(|&number| number != BAD));
}

#[test]
fn a_null_key_for_a_compacted_topic_fails_alone() {
    assert_it_fails_alone(&[("cleanup.policy", "compact")], ErrorCode::INVALID_RECORD, |keyless| keyless);
}

#[test]
fn a_timestamp_far_ahead_fails_alone() {
    assert_it_fails_alone(&[], ErrorCode::INVALID_TIMESTAMP, |record| {
        let tomorrow = UNIX_EPOCH.elapsed().unwrap() + Duration::from_secs(24 * 3600);
        record.timestamp(Timestamp::from_unix_millis(tomorrow.as_millis() as u64))
    });
}
