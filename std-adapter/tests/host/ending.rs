//! Closing and dropping.

use std::sync::mpsc::channel;
use std::thread;
use std::time::Duration;

use batchling_std::{Cause, Error, LinkState, Outcome, Record};

use crate::support::{self, PATIENCE, wait_until};
use crate::{BRIEF, Broker, TOPIC, numbers, topic};

const HOUR: Duration = Duration::from_secs(3600);

#[test]
fn dropping_the_last_handle_delivers_what_lingers() {
    let broker = Broker::start();
    let producer = broker.builder().configure(|config| config.linger(HOUR)).connect().unwrap();
    let topic = producer.topic(TOPIC).unwrap();
    topic.partitions(PATIENCE).unwrap();
    topic.send(Record::new("0")).unwrap();
    drop((producer.clone(), producer));
    topic.send(Record::new("1")).unwrap();
    assert_eq!(broker.values(), numbers(0));
    drop(topic);
    assert_eq!(broker.values(), numbers(2));
}

#[test]
fn a_thread_that_panics_still_delivers() {
    let broker = Broker::start();
    let topic = topic(broker.builder());
    let sender = thread::spawn(move || {
        topic.send(Record::new("0")).unwrap();
        std::panic::resume_unwind(Box::new("the application's own fault"));
    });
    assert!(sender.join().is_err());
    assert_eq!(broker.values(), numbers(1));
}

#[test]
fn what_a_drop_cannot_deliver_goes_to_the_callback_and_the_receipts() {
    let (broker, (report, reports)) = (Broker::stopped(), channel());
    let topic = topic(broker.builder().flush_on_drop(BRIEF).configure(|config| {
        config.on_outcome(move |settled| report.send((settled.count(), settled.outcome())).unwrap())
    }));
    let receipt = topic.send_tracked(Record::new("0")).unwrap();
    drop(topic);
    assert_eq!(Vec::from_iter(reports.try_iter()), [(1, Outcome::NotWritten(Cause::Closed))]);
    assert_eq!(receipt.wait(), Err(Error::NotWritten(Cause::Closed)));
}

fn lose_three_records() {
    let port = support::ClosedPort::new();
    let topic = topic(crate::builder(port.address()).flush_on_drop(BRIEF));
    numbers(3).iter().for_each(|value| topic.send(Record::new(value)).unwrap());
    wait_until("the connection is refused", || topic.producer().trouble().is_some());
}

fn assert_reports_the_loss(report: &[u8]) {
    let report = String::from_utf8_lossy(report);
    let lines = Vec::from_iter(report.lines().filter(|line| line.contains("a producer was dropped")));
    assert!(matches!(lines[..], [line] if line.contains("3 records were not written") && line.contains("refused")));
}

#[test]
fn with_no_logger_a_drop_reports_its_loss_on_standard_error() {
    match support::argument() {
        Some(_) => lose_three_records(),
        None => assert_reports_the_loss(&support::run_alone("").stderr),
    }
}

#[test]
fn with_a_logger_a_drop_reports_its_loss_there() {
    struct Printer;

    impl log::Log for Printer {
        fn enabled(&self, _: &log::Metadata<'_>) -> bool {
            true
        }

        fn log(&self, record: &log::Record<'_>) {
            println!("{}", record.args());
        }

        fn flush(&self) {}
    }

    if support::argument().is_some() {
        log::set_logger(&Printer).unwrap();
        log::set_max_level(log::LevelFilter::Error);
        return lose_three_records();
    }
    let output = support::run_alone("");
    assert_reports_the_loss(&output.stdout);
    assert_eq!(output.stderr, b"");
}

#[test]
fn a_close_hands_back_what_is_left_and_releases_every_waiter() {
    let broker = Broker::stopped();
    let topic = topic(broker.builder());
    let values = Vec::from_iter(numbers(9999).into_iter().take_while(|it| topic.try_send(Record::new(it)).is_ok()));
    thread::scope(|scope| {
        let send = scope.spawn(|| topic.send(Record::new("too late")));
        let inquiry = scope.spawn(|| topic.partitions(HOUR));
        let undelivered = topic.producer().clone().close(BRIEF).unwrap_err();
        let records = undelivered.batches().flat_map(|batch| batch.records());
        let text = |value: batchling_std::Bytes<'_>| String::from_utf8(value.to_vec()).unwrap();
        assert_eq!(Vec::from_iter(records.map(|record| text(record.value().unwrap()))), values);
        assert_eq!(send.join().unwrap(), Err(Error::Closed));
        assert_eq!(inquiry.join().unwrap(), Err(Error::Closed));
    });
    assert_eq!(topic.producer().link_state(), LinkState::Closed);
    assert_eq!(topic.try_send(Record::new("")), Err(Error::Closed));
    assert_eq!(topic.producer().flush(HOUR), Ok(()));
    topic.producer().close(HOUR).unwrap();
}

#[test]
fn a_close_among_busy_senders_delivers_exactly_what_was_accepted() {
    for _ in 0..20 {
        let broker = Broker::start();
        let topic = topic(broker.builder());
        let accepted: usize = thread::scope(|scope| {
            let send = |len| (0..).take_while(|_| topic.send(Record::new(&vec![0; len])).is_ok()).count();
            let senders = [10, 100, 3000].map(|len| scope.spawn(move || send(len)));
            topic.partitions(PATIENCE).unwrap();
            let other_close = scope.spawn(|| topic.producer().close(PATIENCE).unwrap());
            topic.producer().close(PATIENCE).unwrap();
            other_close.join().unwrap();
            senders.into_iter().map(|sender| sender.join().unwrap()).sum()
        });
        assert_eq!(broker.values().len(), accepted);
    }
}
