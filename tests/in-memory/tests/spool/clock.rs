//! Records that are accepted before the device knows the time.

use batchling::Record;

use crate::rig::*;

fn without_clock(rig: Rig) -> Rig {
    rig.simulation.set_wall_clock_known(false);
    rig.offline()
}

fn timestamps(rig: &Rig) -> Vec<Option<u64>> {
    rig.cluster.records(TOPIC).iter().map(|record| record.timestamp.try_into().ok()).collect()
}

#[test]
fn each_boot_that_learnt_the_time_dates_its_own_records_and_no_others() {
    for rig in Rig::both(|| cluster(1, 1)).map(without_clock) {
        let mut expected = Vec::new();
        for boot in 0..30 {
            let (producer, learns_time) = (rig.boot(), boot % 3 != 1);
            for number in 2 * boot..2 * boot + 2 {
                rig.simulation.advance(secs(7));
                expected.push(learns_time.then(|| rig.simulation.timestamp().as_unix_millis()));
                rig.store(&producer, number..number + 1);
            }
            if learns_time {
                producer.set_wall_clock(rig.simulation.timestamp()).unwrap();
                rig.wait(producer.sync(secs(5))).unwrap();
            }
        }
        let producer = rig.boot();
        producer.set_wall_clock(rig.simulation.timestamp()).unwrap();
        rig.drain(&producer);
        rig.assert_delivered_once(0..60);
        assert_eq!(timestamps(&rig), expected);
    }
}

#[test]
fn the_time_is_kept_although_the_spool_is_full() {
    let rig = without_clock(Rig::flash(cluster(1, 1), 16 * KIB));
    let (producer, start) = (rig.boot(), rig.simulation.timestamp().as_unix_millis());
    let topic = producer.topic(TOPIC).unwrap();
    let is_stored =
        |number| topic.try_send(Record::new(&value(number))).is_ok() && rig.wait(producer.sync(secs(5))).is_ok();
    let stored = (0..).take_while(|&number| is_stored(number)).count();
    producer.set_wall_clock(rig.simulation.timestamp()).unwrap();
    rig.simulation.advance(secs(2));
    // Each of these boots sends a little, and writes so many states that the spare segments are reused.
    rig.simulation.set_latency(secs(1) / 10);
    while rig.cluster.records(TOPIC).len() < stored {
        rig.boot();
        rig.simulation.go_online();
        rig.simulation.advance(secs(2));
    }
    assert!(timestamps(&rig).iter().all(|time| time.is_some_and(|time| time.abs_diff(start) < 10_000)));
}

#[test]
fn the_status_gives_the_backlog_its_age_and_the_room() {
    for rig in Rig::both(|| cluster(1, 1)).map(Rig::offline) {
        let producer = rig.boot();
        let empty = status(&producer);
        assert_eq!((empty.records, empty.age), (0, None));
        rig.store(&producer, 0..500);
        rig.simulation.advance(secs(100));
        let producer = &rig.boot();
        rig.simulation.advance(secs(20));
        let held = producer.metrics().spool.unwrap();
        assert_eq!((held.records, producer.metrics().pending()), (500, 500));
        assert!((118..123).contains(&held.age.unwrap().as_secs()), "{held:?}");
        assert!(held.room < empty.room - 500 * 50, "{held:?}");
        rig.drain(producer);
        assert_eq!((status(producer).age, producer.metrics().pending()), (None, 0));
    }
}

#[test]
fn stored_records_expire_by_the_time_at_which_they_were_accepted() {
    for rig in Rig::both(|| cluster(1, 2)).map(Rig::offline) {
        let rig = rig.with(|config| config.expiry(secs(600)));
        rig.store(&rig.boot(), 0..100);
        rig.simulation.cut_power();
        rig.simulation.advance(secs(400));
        rig.store(&rig.boot(), 100..200);
        rig.simulation.cut_power();
        rig.simulation.advance(secs(400));
        rig.simulation.go_online();
        let failures = rig.wait(rig.boot().flush(HOUR)).unwrap_err();
        assert!(matches!(failures, batchling::Error::Undelivered(it) if it.not_written == 100), "{failures}");
        rig.assert_delivered_once(100..200);
    }
}
