//! Working before the wall clock is set.

use crate::rig::*;
use batchling::{Error, Timestamp};
use batchling_testkit::Fault;

fn clockless() -> Rig {
    let rig = Rig::sized(cluster(1, 1), defaults(), DEVICE);
    rig.simulation.set_wall_clock_known(false);
    rig.pass(secs(5));
    rig
}

fn timestamps(rig: &Rig) -> Vec<i64> {
    rig.cluster.records(TOPIC).iter().map(|record| record.timestamp).collect()
}

#[test]
fn without_a_clock_records_have_no_timestamp_and_never_uptime() {
    let rig = clockless();
    rig.deliver("alone");
    for value in ["a", "b", "c"] {
        rig.send(value);
        rig.pass(ms(1));
    }
    rig.flush().unwrap();
    assert_eq!(timestamps(&rig), [-1; 4]);
}

#[test]
fn seconds_mistaken_for_milliseconds_are_refused() {
    let rig = clockless();
    assert!(matches!(rig.producer.set_wall_clock(Timestamp::from_unix_millis(1_700_000_000)), Err(Error::Config(_))));
    rig.deliver("unstamped");
    rig.producer.set_wall_clock(Timestamp::from_unix_secs(1_700_000_000)).unwrap();
    rig.deliver("stamped");
    assert_eq!(timestamps(&rig), [-1, 1_700_000_000_000]);
}

#[test]
fn unsent_records_get_their_true_time_once_the_clock_is_set() {
    let by_application = |rig: &Rig| rig.producer.set_wall_clock(rig.simulation.timestamp()).unwrap();
    let by_platform = |rig: &Rig| rig.simulation.set_wall_clock_known(true);
    for set_clock in [by_application, by_platform] {
        let (rig, mut expected) = (clockless(), Vec::new());
        rig.simulation.go_offline();
        for turn in 0..6 {
            if turn == 4 {
                set_clock(&rig);
            }
            expected.push(rig.simulation.timestamp().as_unix_millis() as i64);
            rig.send("reading");
            rig.pass(secs(7));
        }
        rig.simulation.go_online();
        rig.flush().unwrap();
        assert_eq!(timestamps(&rig), expected);
    }
}

/// Loses the reply to a record, and sends it again after `outage`. Gives its copies, and whether a repeat was declared.
fn resend_after(rig: &Rig, outage: std::time::Duration) -> (usize, bool) {
    rig.cluster.inject(Fault::hang().after_append());
    rig.send("unsure");
    rig.pass(secs(1));
    rig.simulation.block_on(rig.producer.suspend(ms(0)));
    rig.pass(outage);
    rig.producer.resume();
    rig.flush().unwrap();
    (rig.values().len(), rig.delivery("unsure").may_repeat)
}

#[test]
fn a_resend_that_the_broker_may_not_recognise_is_declared() {
    let stamped = || Rig::sized(cluster(1, 1), defaults(), DEVICE);
    assert_eq!(resend_after(&clockless(), secs(601)), (2, true));
    assert_eq!(resend_after(&stamped(), 25 * HOUR), (2, true));
    assert_eq!(resend_after(&stamped(), 22 * HOUR), (1, false));
}

#[test]
fn a_record_without_a_timestamp_that_was_sent_once_is_not_declared_a_repeat() {
    let rig = clockless();
    rig.deliver("once");
    assert!(!rig.delivery("once").may_repeat);
}

#[test]
fn a_topic_with_log_append_time_stamps_what_a_device_could_not() {
    let rig = clockless();
    rig.cluster.use_log_append_time();
    let now = || rig.simulation.timestamp().as_unix_millis() as i64;
    let sent = now();
    rig.deliver("unstamped");
    assert!((sent..=now()).contains(&timestamps(&rig)[0]));
}
