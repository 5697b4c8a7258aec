//! `batchling consume` on real Kafka.

use std::io::Write;
use std::process::Command;

use batchling_kafka::{java, shared};
use tempfile::NamedTempFile;

use crate::{batchling, output};

fn file(text: &str) -> NamedTempFile {
    let mut file = NamedTempFile::new().unwrap();
    file.write_all(text.as_bytes()).unwrap();
    file
}

fn topic_with(lines: &str) -> String {
    let topic = shared().new_topic(1, &[]);
    output(batchling("produce").args(["-t", &topic]).arg(file(lines).path()));
    topic
}

#[test]
fn only_the_flag_joins_a_group_and_an_offset_that_is_given_wins_as_in_kcat() {
    let topic = topic_with("a\nb\nc\n");
    let service = file(&format!("group.id={topic}\nauto.offset.reset=earliest\n"));
    let consume =
        |flags: &[&str]| output(batchling("consume").args(["-t", &topic, "-F"]).arg(service.path()).args(flags));
    assert_eq!(consume(&["-e"]), "a\nb\nc\n");
    assert_eq!(consume(&["-G", &topic, "-e", "-c", "2"]), "a\nb\n", "the service has missed nothing");
    assert_eq!(consume(&["-e", "-o", "beginning"]), "a\nb\nc\n");
    assert_eq!(consume(&["-G", &topic, "-e"]), "c\n");
    assert_eq!(output(shared().kcat().args(["-G", &topic, "-e", "-q", "-o", "1", &topic])), "b\nc\n");
    assert_eq!(consume(&["-G", &topic, "-e", "-o", "1"]), "b\nc\n");
}

#[test]
fn a_fetch_quota_that_lets_nothing_through_is_named_at_the_timeout() {
    // The broker empties each reply that would exceed the quota, and this one batch always would.
    let topic = topic_with(&"x".repeat(900_000));
    let brokers = shared().bootstrap().to_owned();
    let quota = ["--alter", "--add-config", "consumer_byte_rate=20000", "--entity-type", "clients", "--entity-name"];
    output(
        java::command("org.apache.kafka.tools.ConfigCommand")
            .args(["--bootstrap-server", &brokers])
            .args(quota)
            .arg(&topic),
    );
    let mut consume = Command::new("timeout");
    consume.args(["60", env!("CARGO_BIN_EXE_batchling"), "consume", "-b", &brokers, "-t", &topic, "-e"]);
    let ended = consume.args(["--timeout", "4", "-X", &format!("client.id={topic}")]).output().unwrap();
    let said = String::from_utf8_lossy(&ended.stderr);
    assert_eq!(ended.status.code(), Some(1), "{said}");
    assert!(said.lines().last().is_some_and(|line| line.contains("gave up") && line.contains("throttling")), "{said}");
}
