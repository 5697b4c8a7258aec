//! What `produce` does when records cannot be delivered.

use std::io;

use batchling_testkit::{Cluster, Fault, ResponseError};

use crate::harness::{Site, wait_until};

#[test]
fn with_the_broker_down_it_gives_up_though_the_input_stays_open() {
    let site = Site::new();
    site.cluster.stop_broker(1);
    (site.produce("--timeout 0.5").input("1\n2\n3\n").start().wait().exits(1))
        .saying("timed out")
        .saying("0 records delivered, 3 undelivered")
        .saying(&format!("last cause: {}", site.listener.bootstrap()));
}

#[test]
fn it_gives_up_while_the_pool_is_full() {
    let site = Site::new();
    site.cluster.stop_broker(1);
    site.write("input", "a line of input\n".repeat(10_000));
    site.produce("--timeout 0.5 -X buffer.memory=8192 input").run().exits(1).saying("timed out").saying("not read");
}

#[test]
fn a_record_that_was_sent_but_not_answered_may_be_written() {
    let site = Site::new();
    site.cluster.inject(Fault::hang().after_append());
    site.cluster.inject(Fault::error(ResponseError::TopicAuthorizationFailed).always());
    let running = site.produce("-X request.timeout.ms=500 --timeout 2").input("1\n").start();
    running.finish().exits(1).saying("1 undelivered (the broker may have 1 of those)");
}

#[test]
fn a_quiet_input_is_no_timeout() {
    let site = Site::new();
    let running = site.produce("--timeout 0.1").start();
    std::thread::sleep(std::time::Duration::from_millis(500));
    running.finish().succeeds();
}

#[test]
fn the_end_of_the_input_ends_a_long_linger() {
    let site = Site::new();
    site.produce("-X linger.ms=3600000 --timeout 1000").input("1\n").run().succeeds();
    assert_eq!(site.values(), ["1"]);
}

#[test]
fn an_outage_is_explained_and_outlasted() {
    let site = Site::new();
    site.cluster.stop_broker(1);
    let running = site.produce("--timeout 1000").input("1\n2\n").start();
    running.wait_to_say("still trying");
    site.cluster.start_broker(1);
    running.finish().succeeds();
    assert_eq!(site.values(), ["1", "2"]);
}

#[test]
fn an_unknown_topic_ends_it_at_the_timeout_though_the_input_stays_open() {
    let site = Site::of(Cluster::new(1));
    (site.produce("--timeout 2").input("1\n").start().wait().exits(1))
        .saying("timed out")
        .saying("topic t: unknown topic")
        .saying("1 undelivered");
}

#[test]
fn a_refusal_is_reported_once_and_its_records_are_kept() {
    let site = Site::new();
    site.cluster.deny_writes("t");
    let mut running = site.produce("--timeout 1000").input("1\n").start();
    running.wait_to_say("may not use the topic");
    running.write("2\n");
    site.cluster.allow("t");
    let ended = running.finish().succeeds().saying("still trying: topic t: ");
    assert_eq!(ended.stderr.lines().count(), 1, "{ended:?}");
    assert_eq!(site.values(), ["1", "2"]);
}

#[test]
fn a_refusal_that_lasts_ends_it_at_the_timeout() {
    let site = Site::new();
    site.cluster.deny_writes("t");
    site.write("input", "a line of input\n".repeat(100_000));
    site.produce("--timeout 1 input").run().exits(1).saying("timed out").saying("may not use the topic");
}

/// A cluster that wants a login, and the flags that give one.
fn site_with_login() -> (Site, &'static str) {
    let site = Site::new();
    site.cluster.require_sasl(&["PLAIN"]);
    site.cluster.set_password("me", "secret");
    let login = "security.protocol=SASL_PLAINTEXT\nsasl.mechanism=PLAIN\nsasl.username=me\nsasl.password=secret";
    site.write("login", login);
    (site, "-F login --timeout 1000")
}

#[test]
fn a_first_login_that_is_refused_ends_it_at_once() {
    let (site, flags) = site_with_login();
    site.cluster.set_logins_refused(true);
    site.produce(flags).input("1\n").start().wait().exits(1).saying("could not log in").saying("authentication failed");
}

#[test]
fn a_later_login_that_is_refused_is_outlasted() {
    let (site, flags) = site_with_login();
    let mut running = site.produce(flags).input("1\n").start();
    wait_until("the first record", || site.values() == ["1"]);
    site.cluster.set_logins_refused(true);
    site.cluster.inject(Fault::disconnect());
    running.write("2\n");
    running.wait_to_say("authentication failed");
    site.cluster.set_logins_refused(false);
    running.finish().succeeds();
    assert_eq!(site.values(), ["1", "2"]);
}

#[test]
fn a_short_line_that_is_refused_after_others_were_delivered_is_named() {
    let site = Site::new();
    site.cluster.set_compacted("t", true);
    site.cluster.set_max_message_bytes(200);
    let mut running = site.produce("-K: -Z").input("k:1\n").start();
    wait_until("the first record", || site.values() == ["1"]);
    running.write(format!("k:2\n:3\nk:{}\nk:5\n", "4".repeat(300)));
    running.finish().exits(1).saying("line 3: the record was not written").saying("line 4: too large");
    assert_eq!(site.values(), ["1", "2", "5"]);
}

#[test]
fn a_broker_that_never_answers_ends_it() {
    let site = Site::new();
    site.cluster.inject(Fault::hang().always());
    site.produce("--timeout 0.5").input("1\n").run().exits(1).saying("timed out").saying("1 undelivered");
}

#[test]
fn a_partition_that_does_not_exist_is_named() {
    let site = Site::of(Cluster::new(1).with_topic("t", 3));
    site.produce("-p 3").input("1\n").run().exits(1).saying("there is no partition 3; the topic has 3");
    site.produce("-p 2147483647").input("1\n").run().exits(1).saying("there is no partition 2147483647");
    site.produce("-p -2").run().exits(2);
    assert_eq!(site.cluster.records("t"), []);
}

#[test]
fn a_line_that_the_topic_finds_too_large_is_reported_by_number() {
    let site = Site::new();
    site.cluster.set_max_message_bytes(2000);
    let mut running = site.produce("").input(format!("1\n\n{}\n2\n", "x".repeat(3000))).start();
    running.wait_to_say("line 3: too large");
    running.write("3\n");
    running.finish().exits(1).saying("3 records delivered, 1 undelivered");
    assert_eq!(site.values(), ["1", "2", "3"]);
}

#[test]
fn closed_outputs_change_no_result() {
    let site = Site::new();
    let closed = || io::pipe().unwrap().1;
    for (line, status) in [("produce -t t -K:", 1), ("perf -t t --records 1 --size 1", 0), ("metadata", 0)] {
        let mut call = site.batchling(&format!("{line} -b BROKERS")).input("bad\nk:v\n");
        call.command.stdout(closed()).stderr(closed());
        call.run().exits(status);
    }
    wait_until("both records", || site.pairs() == ["k=v", "null=a"]);
}
