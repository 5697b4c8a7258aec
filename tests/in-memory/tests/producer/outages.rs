//! What an outage logs, and what a very long one drops.

use crate::rig::*;
use batchling::{Cause, Outcome, WhenFull};
use log::{Level, LevelFilter, Log, Metadata, Record};
use std::cell::RefCell;

thread_local! {
    /// The lines that this thread's simulation has logged, if its test listens.
    static LINES: RefCell<Option<Vec<String>>> = const { RefCell::new(None) };
}

struct Logger;

impl Log for Logger {
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        metadata.level() <= Level::Info
    }

    fn log(&self, record: &Record<'_>) {
        LINES.with_borrow_mut(|lines| lines.iter_mut().for_each(|lines| lines.push(record.args().to_string())));
    }

    fn flush(&self) {}
}

/// The lines of level `Info` and above that `work` logs.
fn logged(work: impl FnOnce()) -> Vec<String> {
    // Another test may have set it already.
    _ = log::set_logger(&Logger);
    log::set_max_level(LevelFilter::Info);
    LINES.set(Some(Vec::new()));
    work();
    LINES.take().unwrap()
}

#[test]
fn an_outage_logs_its_start_and_its_end() {
    let rig = Rig::new(cluster(3, 3), defaults());
    rig.deliver("before");
    rig.simulation.go_offline();
    rig.send("during");
    let start = logged(|| rig.pass(secs(5)));
    let middle = logged(|| rig.pass(secs(600)));
    rig.simulation.go_online();
    let end = logged(|| rig.flush().unwrap());
    assert!((1..=4).contains(&start.len()) && middle.len() <= 2, "{start:?}, and then {} lines", middle.len());
    assert!((1..=4).contains(&end.len()), "{end:?}");
}

#[test]
fn a_refusal_is_logged_once_with_its_topic() {
    let rig = Rig::new(cluster(1, 1), defaults());
    rig.cluster.deny_writes(TOPIC);
    rig.send("kept");
    let lines = logged(|| rig.pass(secs(600)));
    assert!(lines.len() <= 3 && lines.iter().any(|line| line.contains(TOPIC)), "{lines:?}");
}

#[test]
fn drop_oldest_drops_the_oldest_after_weeks_offline() {
    for days in [25, 51, 80] {
        let config = defaults().when_full(WhenFull::DropOldest).reconnect_backoff(HOUR, 24 * HOUR);
        let rig = Rig::sized(cluster(1, 3), config, DEVICE).informed();
        rig.simulation.go_offline();
        rig.send_to(1, "oldest");
        rig.pass((days - 10) * 24 * HOUR);
        rig.send_to(2, "older");
        rig.pass(10 * 24 * HOUR);
        for value in numbered(100, 100) {
            rig.send_to(0, &value);
            rig.pass(ms(10));
        }
        let dropped = ["oldest", "older"].map(|value| (value.to_string(), Outcome::NotWritten(Cause::Dropped)));
        assert_eq!(rig.outcomes()[..2], dropped, "after {days} days");
    }
}
