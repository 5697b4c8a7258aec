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
    let running = site.produce("-X request.timeout.ms=500").input("1\n").start();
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
fn an_unknown_topic_ends_it_though_the_input_stays_open() {
    let site = Site::of(Cluster::new(1));
    (site.produce("-X topic.metadata.propagation.max.ms=1").input("1\n").start().wait().exits(1))
        .saying("topic t: unknown topic")
        .saying("1 undelivered");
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
