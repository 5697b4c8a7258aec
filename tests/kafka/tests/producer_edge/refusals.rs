//! A refusal ends a wait, and its records arrive once it is lifted.

use std::thread;

use batchling_std::{Cause, ErrorCode, SaslFailure, sasl};

use super::*;

/// Sends a backlog that is refused for `cause`, calls `lift`, and sees all of it arrive.
#[track_caller]
fn assert_the_backlog_is_kept(config: Config, name: &str, cause: Cause, lift: impl FnOnce()) {
    let (topic, count) = (open(builder(config), name), short_or_full(5000, 150_000));
    send_numbered(&topic, 0..count, 100);
    let mut receipt = topic.send_tracked(Record::new(&value(count, 100)).key("last")).unwrap();
    for waited in [topic.producer().flush(patience()), receipt.wait_within(patience()).map(drop)] {
        assert!(is_kept(&waited), "{waited:?}");
        let message = waited.unwrap_err().to_string();
        assert!(message.contains(name) && message.contains(&cause.to_string()), "{message}");
    }
    thread::sleep(Duration::from_secs(short_or_full(1, 15)));
    lift();
    flush_after_refusal(topic.producer());
    receipt.wait_within(patience()).unwrap();
    assert_stored(&KAFKA, name, 0..=count);
}

#[test]
fn a_password_that_is_wrong_at_first_loses_nothing() {
    let config = Config::new(KAFKA.address(SCRAM)).sasl(sasl::scram_sha_256("gateway", "new"));
    let cause = Cause::Sasl(SaslFailure::WrongCredentials);
    assert_the_backlog_is_kept(config, &KAFKA.new_topic(6, &[]), cause, || KAFKA.set_password("gateway", "new"));
}

#[test]
fn write_being_denied_for_a_while_loses_nothing() {
    let name = KAFKA.new_topic(6, &[]);
    KAFKA.deny_writes(&name);
    // The broker applies changes in order, so it knows the ACL once it knows a newer topic.
    KAFKA.new_topic(1, &[]);
    let cause = Cause::Broker(ErrorCode::TOPIC_AUTHORIZATION_FAILED);
    assert_the_backlog_is_kept(direct(), &name, cause, || KAFKA.allow_writes(&name));
}

#[test]
fn a_topic_that_is_made_late_loses_nothing() {
    let config = short_or_full(direct().unknown_topic_timeout(Duration::from_secs(2)), direct());
    let cause = Cause::Broker(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION);
    assert_the_backlog_is_kept(config, "late", cause, || KAFKA.create_topic("late", 6, &[]));
}
