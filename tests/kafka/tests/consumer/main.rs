//! Consumers, request/reply and listeners, against real Kafka and the clients that others wrote.

mod calls;
mod fetching;
mod groups;
mod listener;
mod reading;
mod rebalances;
mod requests;

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::thread;

use batchling_kafka::{Kafka, PATIENCE};
use batchling_std::consumer::{Consumer, Received};
use batchling_std::{Producer, Record};

/// A program that runs beside a test, until it is dropped.
struct Program {
    child: Child,
    lines: Receiver<String>,
}

impl Program {
    fn start(command: &mut Command) -> Self {
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().expect("starting a program");
        let (output, (sender, lines)) = (BufReader::new(child.stdout.take().unwrap()), mpsc::channel());
        thread::spawn(move || output.lines().map_while(Result::ok).try_for_each(|line| sender.send(line)));
        Self { child, lines }
    }

    /// Runs a class of `tests/java/spring`, with the brokers as its first argument.
    fn java(class: &str, kafka: &Kafka, arguments: &[&str]) -> Self {
        Self::start(Self::java_command(class).arg(kafka.bootstrap()).args(arguments))
    }

    fn java_command(class: &str) -> Command {
        let classes = std::env::var("BATCHLING_SPRING_CLASSPATH").expect("run this through `tests/run kafka-consumer`");
        let mut java = Command::new("java");
        java.args(["-Xmx256m", "-XX:+UseSerialGC", "-XX:-UsePerfData", "-XX:TieredStopAtLevel=1"]);
        java.arg("-Dorg.slf4j.simpleLogger.defaultLogLevel=off");
        java.args(["-cp", &classes, class]);
        java
    }

    fn press_enter(&mut self) {
        self.child.stdin.as_mut().unwrap().write_all(b"\n").unwrap();
    }

    /// Waits for it to succeed, and gives its output.
    fn finish(mut self) -> Vec<String> {
        assert!(self.child.wait().unwrap().success());
        self.lines.iter().collect()
    }

    /// Kills it, and gives the output that has not been taken.
    fn kill(mut self) -> Vec<String> {
        self.child.kill().unwrap();
        self.lines.iter().collect()
    }
}

impl Drop for Program {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}

fn text(record: Received<'_>) -> String {
    String::from_utf8_lossy(record.value().unwrap_or_default()).into_owned()
}

fn read_to_end(mut consumer: Consumer) -> Vec<String> {
    let values = std::iter::from_fn(|| consumer.next_within(PATIENCE).unwrap().map(text)).collect();
    consumer.close(PATIENCE).unwrap();
    values
}

/// Spreads the values over the topic's partitions.
fn write(kafka: &Kafka, topic: &str, values: &[String]) {
    let producer = Producer::connect(kafka.bootstrap()).unwrap();
    let topic = producer.topic(topic).unwrap();
    values.iter().for_each(|value| topic.send(Record::new(value)).unwrap());
    producer.close(PATIENCE).unwrap();
}

fn write_to(kafka: &Kafka, topic: &str, partition: u32, value: &str) {
    let producer = Producer::connect(kafka.bootstrap()).unwrap();
    producer.topic(topic).unwrap().send(Record::new(value).partition(partition)).unwrap();
    producer.close(PATIENCE).unwrap();
}

fn numbered(prefix: &str, count: usize) -> Vec<String> {
    (0..count).map(|number| format!("{prefix} {number}")).collect()
}
