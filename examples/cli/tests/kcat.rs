//! The command against real Kafka, with kcat as the other party.

mod chores;
mod command_lines;
mod reading;

use std::io::Write;
use std::process::Command;

use batchling_std::Properties;
use serde_json::Value;
use tempfile::NamedTempFile;

fn output(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

fn batchling(subcommand: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_batchling"));
    command.args([subcommand, "-b", batchling_kafka::shared().bootstrap(), "--timeout", "120"]);
    command
}

/// Each record as a line, in order within its partition.
fn read(topic: &str, count: u64) -> Vec<String> {
    let kafka = batchling_kafka::shared();
    kafka.wait_for_records(topic, count);
    let flags = ["-C", "-e", "-q", "-Z", "-Xcheck.crcs=true", "-f", "%p %o %K:%k %S:%s %h\n", "-t", topic];
    let mut lines: Vec<_> = output(kafka.kcat().args(flags)).lines().map(String::from).collect();
    lines.sort_by_key(|line| line.split(' ').next().map(String::from));
    kafka.delete_topic(topic);
    lines
}

#[test]
fn the_same_flags_give_the_same_log_as_kcat() {
    const LINES: u64 = 5000;
    let kafka = batchling_kafka::shared();
    let mut file = NamedTempFile::new().unwrap();
    for line in 0..LINES {
        let value = "crème brûlée ".repeat(line as usize % 7);
        writeln!(file, "key {}\t=>{value}", line % 97).unwrap();
    }
    let flags = ["-K", r"\t=>", "-Z", "-H", "unit=°C", "-H", "bare", "-X", "partitioner=consistent_random", "-l"];
    let send = |command: &mut Command| {
        let topic = kafka.new_topic(6, &[]);
        output(command.args(["-t", &topic]).args(flags).arg(file.path()));
        read(&topic, LINES)
    };
    let expected = send(kafka.kcat().args(["-P", "-X", "enable.idempotence=true"]));
    assert_eq!(expected.len() as u64, LINES);
    for codec in ["none", "gzip", "snappy", "lz4", "zstd"] {
        assert!(send(batchling("produce").args(["-z", codec])) == expected, "with {codec}");
    }
}

#[test]
fn a_line_over_the_topics_limit_is_reported_by_number() {
    let topic = batchling_kafka::shared().new_topic(1, &[("max.message.bytes", "2000")]);
    let mut file = NamedTempFile::new().unwrap();
    write!(file, "1\n{}\n3\n", "x".repeat(5000)).unwrap();
    let ended = batchling("produce").args(["-t", &topic]).arg(file.path()).output().unwrap();
    assert_eq!(ended.status.code(), Some(1));
    assert!(String::from_utf8_lossy(&ended.stderr).contains("line 2: too large"), "{ended:?}");
    assert_eq!(read(&topic, 2), ["0 0 -1:NULL 1:1 ", "0 1 -1:NULL 1:3 "]);
}

#[test]
fn metadata_agrees_with_kcat_and_creates_no_topic() {
    let kafka = batchling_kafka::shared();
    let topic = kafka.new_topic(5, &[]);
    let missing = format!("{topic}-missing");
    assert_eq!(batchling("metadata").args(["-t", &missing]).output().unwrap().status.code(), Some(1));

    let view = |command: &mut Command| {
        let all: Value = serde_json::from_str(&output(command.arg("-J"))).unwrap();
        let topics = all["topics"].as_array().unwrap();
        assert!(topics.iter().all(|listed| listed["topic"] != *missing));
        let partitions =
            topics.iter().find(|listed| listed["topic"] == *topic).unwrap()["partitions"].as_array().unwrap();
        let mut facts: Vec<_> = partitions.iter().map(|it| format!("{} {}", it["partition"], it["leader"])).collect();
        facts.extend(all["brokers"].as_array().unwrap().iter().map(|it| format!("{} {}", it["id"], it["name"])));
        facts.sort();
        facts
    };
    let expected = view(kafka.kcat().args(["-L", "-m", "120"]));
    assert_eq!(view(&mut batchling("metadata")), expected);
    assert_eq!(view(batchling("metadata").args(["-t", &topic])), expected);
    kafka.delete_topic(&topic);
}

#[test]
fn every_property_that_kcat_can_set_is_known() {
    let table = output(Command::new("kcat").args(["-X", "list"]));
    let rows = table.lines().filter(|row| row.contains("*Type:") && !row.contains("dedicated API"));
    let names: Vec<_> =
        rows.filter_map(|row| row.split_whitespace().next()).filter(|&name| name != "enabled_events").collect();
    assert!(names.len() > 100, "{table}");
    assert_eq!(Vec::from_iter(names.into_iter().filter(|name| Properties::new().set(name, "").is_err())), [""; 0]);
}
