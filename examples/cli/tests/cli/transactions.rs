//! The commands with a `transactional.id`.

use batchling_testkit::{ApiKey, Fault, ResponseError};
use nix::sys::signal::Signal;

use crate::harness::{Site, wait_until};

const FLAGS: &str = "-K: -X transactional.id=import";

#[track_caller]
fn assert_aborted(site: &Site) {
    assert_eq!(site.cluster.committed_values("t"), [""; 0]);
    assert!(!site.cluster.has_open_transaction("import"));
}

#[test]
fn the_whole_input_is_one_transaction() {
    let site = Site::new();
    let mut running = site.produce(FLAGS).input("a:1\n").start();
    wait_until("the first record", || site.values() == ["1"]);
    assert_eq!(site.cluster.committed_values("t"), [""; 0]);
    running.write("b:2\n");
    running.finish().succeeds();
    site.produce(FLAGS).input("").run().succeeds();
    assert_eq!(site.cluster.committed_values("t"), ["1", "2"]);
}

#[test]
fn a_line_that_the_command_or_the_broker_refuses_aborts() {
    let site = Site::new();
    site.produce(FLAGS).input("a:1\nno key\nc:3\n").run().exits(1).saying("line 2").saying("transaction was aborted");
    assert_aborted(&site);

    site.cluster.set_max_message_bytes(300);
    let input = format!("a:1\nb:{}\nc:3\n", "x".repeat(400));
    site.produce(FLAGS).input(input).run().exits(1).saying("line 2: too large").saying("transaction was aborted");
    assert_aborted(&site);
}

#[test]
fn a_signal_aborts() {
    let site = Site::new();
    let running = site.produce(FLAGS).input("a:1\n").start();
    wait_until("the first record", || site.values() == ["1"]);
    running.signal(Signal::SIGINT);
    running.wait().exits(130).saying("transaction was aborted");
    assert_aborted(&site);
}

#[test]
fn a_commit_that_fails_says_whether_it_may_have_succeeded() {
    let site = Site::new();
    site.cluster.inject(Fault::error(ResponseError::ProducerFenced).on(ApiKey::EndTxn));
    site.produce(FLAGS).input("a:1\n").run().exits(1).saying("was aborted: this producer is fenced");

    site.cluster.inject(Fault::delay(std::time::Duration::from_secs(4)).on(ApiKey::EndTxn).after_append());
    site.produce(&format!("{FLAGS} --timeout 3")).input("b:2\n").run().exits(1).saying("may or may not be committed");
    assert_eq!(site.cluster.committed_values("t"), ["2"]);
}

#[test]
fn a_spool_and_an_old_broker_are_refused_before_any_input_is_read() {
    let site = Site::new();
    site.produce(&format!("{FLAGS} --spool lines.spool")).input("a:1\n").run().exits(2).saying("a spool cannot resume");
    site.cluster.cap_version(ApiKey::InitProducerId, 1);
    site.produce(FLAGS).input("a:1\n").run().exits(1).saying("too old for safe transactions");
    assert_eq!(site.values(), [""; 0]);
}

#[test]
fn the_other_commands_ignore_a_services_transactional_id() {
    let site = Site::new();
    site.write("service.properties", "transactional.id=service\n");
    let run = |line: &str| site.batchling(&format!("{line} -b BROKERS -F service.properties -t t")).run();
    run("perf --records 1 --size 3").succeeds();
    // A request that is sent to its own reply topic is its own reply.
    assert_eq!(run("request --reply-topic t --timeout 120 ping").succeeds().stdout, "ping\n");
    assert_eq!(run("consume -o beginning -e").succeeds().stdout, "abc\nping\n");
    assert_eq!(site.cluster.committed_values("t"), ["abc", "ping"]);
}
