//! `produce --spool`, and `batchling spool`. The tests of `publish` cover its spool.

use std::fs;

use batchling_testkit::{Cluster, Fault};
use serde_json::{Value, json};

use crate::harness::{Call, Site, wait_until};

impl Site {
    fn spooling(&self, flags: &str) -> Call {
        self.produce(&format!("--spool s --spool-size 256k {flags}"))
    }

    /// Leaves the lines of `input` in the spool, for `topic`.
    fn store(&self, topic: &str, input: &str) {
        self.cluster.stop_broker(1);
        let line = format!("produce -b BROKERS -t {topic} --spool s --spool-size 256k --no-wait");
        assert_eq!(self.batchling(&line).input(input).run().succeeds().stderr, "");
        self.cluster.start_broker(1);
    }

    fn spool(&self) -> Value {
        serde_json::from_str(&self.batchling("spool s --json").run().succeeds().stdout).unwrap()
    }

    fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.folder.path().join(name)).unwrap()
    }

    fn wait_for_stored(&self, records: u64) {
        wait_until("the records to be stored", || {
            self.folder.path().join("s").exists() && self.spool()["records"] == records
        });
    }
}

#[test]
fn the_backlog_of_any_topic_goes_before_the_input() {
    let site = Site::of(Cluster::new(1).with_topic("t", 1).with_topic("u", 1));
    site.store("t", "1\n2\n");
    site.store("u", "a\n");
    assert_eq!(site.spooling("").input("3\n").run().succeeds().stderr, "");
    assert_eq!(site.values(), ["1", "2", "3"]);
    assert_eq!(site.cluster.values("u"), ["a"]);
    assert_eq!(site.spool()["records"], 0);
}

#[test]
#[ignore = "slow; `tests/run spool-files` runs it"]
fn an_empty_input_only_drains() {
    let site = Site::new();
    site.store("t", "1\n2\n");
    site.cluster.stop_broker(1);
    let ended = site.spooling("--timeout 0.3").run().exits(1).saying("timed out");
    ended.saying("0 undelivered, 2 records left in the spool s; last cause: 127.0.0.1");
    site.cluster.start_broker(1);
    site.spooling("").run().succeeds();
    site.cluster.stop_broker(1);
    site.spooling("").run().succeeds();
    assert_eq!(site.values(), ["1", "2"]);
}

#[test]
#[ignore = "slow; `tests/run spool-files` runs it"]
fn a_backlog_that_stays_fails_the_command_but_not_its_input() {
    let site = Site::new();
    site.store("typo", "a\n");
    let ended = site.spooling("--timeout 1").input("1\n").run().exits(1);
    ended.saying("1 record delivered, 0 undelivered, 1 record left").saying("topic typo: unknown topic");
    assert!(site.batchling("spool s").run().stdout.contains("typo: at most 1 record"));
    site.spooling("-X delivery.timeout.ms=1").run().exits(1).saying("delivery failed: topic typo");
    site.spooling("").run().succeeds();
    assert_eq!(site.values(), ["1"]);
}

#[test]
#[ignore = "slow; `tests/run spool-files` runs it"]
fn no_wait_succeeds_whatever_the_broker_does() {
    let faults: [fn(&Cluster); 4] = [
        |cluster| cluster.delete_topic("t"),
        |cluster| cluster.deny_writes("t"),
        |cluster| cluster.require_sasl(&["PLAIN"]),
        |cluster| cluster.inject(Fault::hang().always()),
    ];
    for fault in faults {
        let site = Site::new();
        fault(&site.cluster);
        site.spooling("--no-wait --timeout 1000 -X request.timeout.ms=3600000").input("1\n2\n").run().succeeds();
        assert_eq!(site.spool()["records"], 2);
    }
}

#[test]
fn no_wait_waits_for_no_linger_and_no_silent_port() {
    let (site, silent) = (Site::new(), std::net::TcpListener::bind("127.0.0.1:0").unwrap());
    let line = format!("produce -b {} -t t --spool s --spool-size 256k --no-wait", silent.local_addr().unwrap());
    site.batchling(&format!("{line} -X linger.ms=3600000 -X request.timeout.ms=3600000")).input("1\n").run().succeeds();
    site.spooling("").run().succeeds();
    assert_eq!(site.values(), ["1"]);
}

#[test]
#[ignore = "slow; `tests/run spool-files` runs it"]
fn a_refused_login_ends_only_a_command_that_waits() {
    let site = Site::new();
    site.cluster.require_sasl(&["PLAIN"]);
    let login = "-X security.protocol=SASL_PLAINTEXT -X sasl.mechanism=PLAIN -X sasl.username=me -X sasl.password=no";
    for (flag, status, stored) in [("--no-wait", 0, 2), ("", 1, 4)] {
        let mut running = site.spooling(&format!("{login} --timeout 1000 {flag}")).input("1\n").start();
        running.wait_to_say("still trying");
        running.write("2\n");
        running.finish().exits(status);
        assert_eq!(site.spool()["records"], stored);
    }
}

#[test]
#[ignore = "slow; `tests/run spool-files` runs it"]
fn no_wait_fails_if_the_spool_stays_full() {
    let site = Site::new();
    site.cluster.stop_broker(1);
    let lines = Vec::from_iter((0..600).map(|number| format!("{number:01000}")));
    site.write("input", lines.join("\n"));
    let ended = site.spooling("--no-wait --timeout 0.3 input").run().exits(1).saying("the spool is full");
    let stored = site.spool()["records"].as_u64().unwrap() as usize;
    ended.saying(&format!("{} undelivered, {stored} records left", 600 - stored));

    site.cluster.start_broker(1);
    site.spooling("--no-wait input").run().succeeds();
    site.spooling("").run().succeeds();
    assert!(site.values() == [&lines[..stored], &lines].concat());
}

#[test]
#[ignore = "slow; `tests/run spool-files` runs it"]
fn an_open_input_is_stored_through_an_outage_and_survives_a_kill() {
    let site = Site::new();
    site.cluster.stop_broker(1);
    let mut running = site.spooling("--timeout 0.001").input("1\n").start();
    site.wait_for_stored(1);
    running.write("2\n");
    site.wait_for_stored(2);
    running.write("3\n");
    site.wait_for_stored(3);
    let report = site.spool();
    assert_eq!([&report["in_use"], &report["damage"]], [&json!(true), &Value::Null]);
    site.spooling("").run().exits(2).saying("s: the spool is in use");
    assert!(running.child.try_wait().unwrap().is_none());
    drop(running);
    site.cluster.start_broker(1);
    site.spooling("").run().succeeds();
    assert_eq!(site.values(), ["1", "2", "3"]);
}

#[cfg(unix)]
#[test]
fn a_signal_leaves_the_records_stored() {
    use nix::sys::signal::Signal;

    let site = Site::new();
    site.cluster.stop_broker(1);
    for (signal, status, stored) in [(Signal::SIGINT, 130, 2), (Signal::SIGTERM, 143, 4)] {
        let running = site.spooling("-K: --timeout 1000").input("a:1\nb:2\nmark\nc:cut sh").start();
        running.wait_to_say("line 3");
        running.signal(signal);
        running
            .wait()
            .exits(status)
            .saying(&format!("0 undelivered, 1 line refused, {stored} records left in the spool s"));
    }
}

#[test]
fn damage_fails_the_command_once_and_the_rest_is_delivered() {
    let site = Site::new();
    ["first\n", "second\n", "third\n"].into_iter().for_each(|line| site.store("t", line));
    let mut bytes = site.read("s");
    let at = bytes.windows(6).position(|window| window == b"second").unwrap();
    bytes[at] ^= 1;
    site.write("s", bytes);
    let report = site.spool();
    assert_eq!([&report["records"], &report["damage"], &report["lost"]], [2, 1, 1]);
    site.spooling("").input("fourth\n").run().exits(1).saying("damaged, and 1 record lost");
    assert_eq!(site.values(), ["first", "third", "fourth"]);
    site.spooling("").run().succeeds();

    site.write("s", [0; 256 << 10]).spooling("--no-wait").input("fifth\n").run().exits(1).saying("damaged");
    site.spooling("").run().succeeds();
    assert_eq!(site.values()[3..], ["fifth"]);
}

#[test]
fn a_line_that_is_too_large_for_the_spool_or_the_topic_is_named() {
    let site = Site::new();
    site.cluster.set_max_message_bytes(1000);
    let input = format!("1\n{}\n{}\n4\n", "x".repeat(20_000), "y".repeat(2000));
    let ended = site.spooling("").input(input).run().exits(1);
    ended.saying("line 2: too large").saying("spool").saying("line 3: too large for the topic");
    assert_eq!(site.values(), ["1", "4"]);
}

#[test]
fn another_size_is_a_warning() {
    let site = Site::new();
    site.store("t", "1\n");
    site.produce("--spool s --spool-size 1MiB").run().succeeds().saying("the spool s keeps its size of 262144 bytes");
    assert_eq!(site.produce("--spool s").run().succeeds().stderr, "");
}

#[test]
fn mistakes_are_named_and_change_nothing() {
    let site = Site::new();
    site.write("notes", "some notes\n");
    for (flags, message) in [
        ("--no-wait", "--spool <FILE>"),
        ("--spool-size 1M", "--spool <FILE>"),
        ("--spool s --spool-size lots", "expected a size"),
        ("--spool s --spool-size 64", "at least 64K"),
        ("--spool s --spool-size 1000000T", "are free"),
        ("--spool s missing", "cannot read missing"),
        ("--spool notes", "notes: this is not a spool"),
        ("--spool notes ./notes", "both the spool and an input"),
        ("--spool missing/s", "missing/s: No such file or directory"),
    ] {
        site.produce(flags).input("1\n").run().exits(2).saying(message);
    }
    site.batchling("spool notes").run().exits(2).saying("notes is not a spool");
    site.batchling("spool s").run().exits(2).saying("cannot read s: No such file");
    assert_eq!(fs::read_dir(&site.folder).unwrap().count(), 1);
    assert_eq!(site.read("notes"), b"some notes\n");
    assert_eq!(site.values(), [""; 0]);
}

#[test]
fn the_report_says_what_is_stored() {
    let site = Site::new();
    site.store("t", "1\n2\n");
    site.store("u", "a\n");
    let (bytes, report) = (site.read("s"), site.spool());
    let expected = json!({
        "protocol": "kafka", "version": 1, "size": 262_144, "records": 3, "exact": true, "in_use": false,
        "topics": [{ "topic": "t", "records": 2 }, { "topic": "u", "records": 1 }], "damage": 0, "lost": 0,
        "room": report["room"].as_u64().unwrap(), "bytes": report["bytes"].as_u64().unwrap(),
        "oldest": report["oldest"].as_str().unwrap(),
    });
    assert_eq!(report, expected);
    let text = site.batchling("spool s").run().succeeds().stdout;
    for line in ["protocol  kafka", "backlog   3 records in", "topic     u: 1 record\n", " ago\n", "damage    none"] {
        assert!(text.contains(line), "{line} is not in {text}");
    }
    assert!(site.read("s") == bytes);
}
