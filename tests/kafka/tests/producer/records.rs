//! Records of every shape and size arrive as they were sent.

use batchling_kafka::{Content, PATIENCE, shared};
use batchling_std::{Acks, Cause, Error, ErrorCode, Limit, Outcome, Record};

use crate::audit::Audit;
use crate::{config, connect, random_bytes, random_content};

#[test]
fn a_million_arrive_once_in_order_where_they_were_said_to() {
    const COUNT: usize = 1_000_000;
    let kafka = shared();
    let topic = kafka.new_topic(12, &[]);
    let audit = Audit::new(config(&kafka), &topic);
    audit.send(0..COUNT);
    audit.flush();
    assert_eq!(audit.check(&kafka, COUNT), []);
    assert_eq!(audit.offsets(), COUNT);
    kafka.delete_topic(&topic);
}

#[test]
fn weaker_acknowledgements_deliver_too() {
    const COUNT: usize = 20_000;
    let kafka = shared();
    for (acks, offsets) in [(Acks::None, 0), (Acks::Leader, COUNT), (Acks::All, COUNT)] {
        let audit = Audit::new(config(&kafka).acks(acks).idempotence(false), &kafka.new_topic(3, &[]));
        audit.send(0..COUNT);
        // Closing at once must not cost what was written but not yet read by the broker.
        audit.topic.producer().close(PATIENCE).unwrap();
        assert_eq!(audit.check(&kafka, COUNT), []);
        assert_eq!(audit.offsets(), offsets);
    }
}

#[test]
fn records_of_900_kib_pass_among_small_ones() {
    let kafka = shared();
    let audit = Audit::of(config(&kafka), &kafka.new_topic(3, &[]), |random, timestamp| match random.u8(..8) {
        0 => Content { value: Some(random_bytes(random, 900 << 10)), ..random_content(random, timestamp) },
        _ => random_content(random, timestamp),
    });
    audit.send(0..400);
    audit.flush();
    assert_eq!(audit.check(&kafka, 400), []);
    assert!(audit.topic.producer().pool_usage().peak > 900 << 10);
}

#[test]
fn the_largest_record_that_is_accepted_suits_a_default_broker() {
    let kafka = shared();
    let (topic, value) = (connect(config(&kafka), &kafka.new_topic(1, &[])), vec![7; 1 << 20]);
    let Err(Error::TooLarge { size, limit, of: Limit::Request }) = topic.send(Record::new(&value)) else { panic!() };
    let largest = &value[size - limit..];
    assert_eq!(topic.send_tracked(Record::new(largest)).unwrap().wait_within(PATIENCE).unwrap().offset, Some(0));
}

#[test]
fn batches_are_split_to_a_topics_limit_and_only_records_beyond_it_fail() {
    const COUNT: usize = 30_000;
    const LIMIT: usize = 10_000;
    let kafka = shared();
    let audit = Audit::new(config(&kafka), &kafka.new_topic(2, &[("max.message.bytes", &LIMIT.to_string())]));
    audit.send(0..COUNT);
    let Err(Error::Undelivered(failures)) = audit.topic.producer().flush(PATIENCE) else { panic!("nothing failed") };
    let failed = audit.check(&kafka, COUNT);
    assert_eq!((failures.not_written, failures.unknown), (failed.len() as u64, 0));
    for (content, outcome) in failed {
        assert_eq!(outcome, Outcome::NotWritten(Cause::Broker(ErrorCode::MESSAGE_TOO_LARGE)));
        // The key, the headers and the framing take less than this.
        assert!(content.value.unwrap().len() + 150 > LIMIT);
    }
}
