//! Confluent's Python serializers, and the registry that they use.

use std::process::Command;

use crate::{from_tests_run, shared};

/// The URL of the schema registry that `tests/run` has started.
pub fn registry_url() -> String {
    from_tests_run("BATCHLING_APICURIO")
}

/// Runs an action of `confluent_serdes.py` on a topic of the shared brokers, and gives what it prints.
pub fn run(topic: &str, action: &[&str]) -> String {
    let mut python = Command::new("python3");
    python.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/../clients/librdkafka/confluent_serdes.py"));
    python.args([shared().bootstrap(), &registry_url(), topic]).args(action);
    let ended = python.env("PYTHONPATH", from_tests_run("BATCHLING_SERIALIZERS")).output().expect("Python runs");
    assert!(ended.status.success(), "{action:?}: {}", String::from_utf8_lossy(&ended.stderr));
    String::from_utf8(ended.stdout).expect("Python prints UTF-8")
}
