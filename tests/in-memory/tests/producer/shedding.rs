//! Expiry and drop-oldest: opt-in, and always reported.

use crate::rig::*;
use batchling::{Cause, Error, Outcome, Record, WhenFull};
use batchling_testkit::Fault;

#[test]
fn by_default_nothing_expires() {
    let rig = Rig::new(cluster(1, 1), defaults().reconnect_backoff(HOUR, 24 * HOUR));
    rig.simulation.go_offline();
    rig.send("patient");
    rig.pass(100 * 24 * HOUR);
    rig.simulation.go_online();
    rig.producer.resume();
    rig.flush().unwrap();
    assert_eq!(rig.values(), ["patient"]);
}

#[test]
fn only_records_that_are_old_enough_expire() {
    for informed in [false, true] {
        let rig = Rig::new(cluster(1, 1), defaults().expiry(secs(80)));
        let rig = if informed { rig.informed() } else { rig };
        rig.simulation.go_offline();
        rig.send("old");
        rig.pass(secs(20));
        rig.send("young");
        rig.pass(secs(59));
        assert_eq!(rig.outcomes(), []);
        rig.pass(secs(1));
        assert_eq!(rig.outcomes(), [("old".into(), Outcome::NotWritten(Cause::Expired))]);
        rig.simulation.go_online();
        assert!(matches!(rig.flush(), Err(Error::Undelivered(failures)) if failures.not_written == 1));
        assert_eq!(rig.values(), ["young"]);
    }
}

#[test]
fn time_spent_waiting_for_room_does_not_count_towards_expiry() {
    let rig = Rig::sized(cluster(1, 1), defaults().expiry(secs(80)), DEVICE);
    rig.simulation.set_wall_clock_known(false);
    rig.simulation.go_offline();
    rig.fill(100);
    let late = "x".repeat(200);
    rig.simulation.block_on(rig.topic.send(Record::new(&late))).unwrap();
    rig.pass(secs(70));
    rig.simulation.go_online();
    assert!(rig.flush().is_err());
    assert_eq!(rig.values(), [late]);
}

#[test]
fn pages_of_an_expired_batch_are_not_reused_under_a_stalled_write() {
    let rig = Rig::sized(cluster(1, 1).with_topic("other", 1), defaults().expiry(secs(10)), DEVICE);
    rig.deliver("first");
    rig.simulation.stall_after_sending(600);
    let stalled = "x".repeat(3000);
    rig.send(&stalled);
    rig.pass(secs(11));
    // The socket never took the end of the request.
    assert_eq!(rig.outcome(&stalled), Outcome::NotWritten(Cause::Expired));

    let other = "y".repeat(3000);
    rig.producer.topic("other").unwrap().try_send(Record::new(&other)).unwrap();
    rig.pass(secs(1));
    rig.simulation.go_online();
    rig.pass(secs(5));
    assert_eq!((rig.values(), rig.cluster.values("other")), (vec!["first".into()], vec![other]));
}

#[test]
fn drop_oldest_keeps_the_newest_records_and_reports_each_of_the_rest() {
    for informed in [false, true] {
        let rig = Rig::sized(cluster(1, 1), defaults().when_full(WhenFull::DropOldest), DEVICE);
        let rig = if informed { rig.informed() } else { rig };
        rig.simulation.go_offline();
        let values = numbered(500, 50);
        for value in &values {
            rig.send(value);
            rig.pass(ms(10));
        }
        rig.simulation.go_online();
        let Err(Error::Undelivered(failures)) = rig.flush() else { panic!("nothing was dropped") };
        let (dropped, kept) = values.split_at(failures.not_written as usize);
        assert!(kept.len() >= 20, "only {} were kept", kept.len());
        assert_eq!(rig.values(), kept);
        dropped.iter().for_each(|value| assert_eq!(rig.outcome(value), Outcome::NotWritten(Cause::Dropped)));
    }
}

#[test]
fn a_dropped_record_that_the_broker_may_hold_is_unknown() {
    let rig = Rig::sized(cluster(1, 1), defaults().when_full(WhenFull::DropOldest), DEVICE);
    rig.cluster.inject(Fault::hang().after_append());
    rig.send("unsure");
    rig.pass(secs(1));
    rig.simulation.go_offline();
    rig.pass(secs(1));
    rig.send_all(&numbered(100, 50));
    assert_eq!((rig.values(), rig.outcome("unsure")), (vec!["unsure".into()], Outcome::Unknown(Cause::Dropped)));
}
