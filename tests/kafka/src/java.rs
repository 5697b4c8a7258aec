//! The programs in `tests/java`, which put Apache Kafka's own client at a test's disposal.

use std::io::{self, BufRead, BufReader, Seek, Write};
use std::process::{Child, ChildStdout, Command, Stdio};

use crate::{Content, Stored, from_tests_run, pipe};

/// A command that runs a class of `tests/java` or of Kafka's jars, tuned to start quickly.
pub fn command(class: &str) -> Command {
    with_options(class, &["-XX:TieredStopAtLevel=1"])
}

pub(crate) fn with_options(class: &str, options: &[&str]) -> Command {
    let mut java = Command::new("java");
    java.args(["-Xmx1g", "-XX:+UseSerialGC", "-XX:-UsePerfData"])
        .arg("-Dorg.slf4j.simpleLogger.defaultLogLevel=warn")
        .args(options)
        .args(["-cp", &from_tests_run("BATCHLING_CLASSPATH"), class]);
    java
}

/// What goes into one record batch.
#[derive(Clone, Debug)]
pub struct Batch<'a> {
    /// The producer's id, or -1 without idempotence.
    pub producer_id: i64,
    /// The producer's epoch, or -1.
    pub epoch: i16,
    /// The first record's sequence number, or -1.
    pub sequence: i32,
    /// The records.
    pub records: &'a [Content],
}

/// The bytes that the Java producer would send for each batch.
pub fn encode(batches: &[Batch<'_>]) -> Vec<Vec<u8>> {
    let mut input = Vec::new();
    for batch in batches {
        input.extend(batch.producer_id.to_be_bytes());
        input.extend(batch.epoch.to_be_bytes());
        input.extend(batch.sequence.to_be_bytes());
        input.extend((batch.records.len() as u32).to_be_bytes());
        for content in batch.records {
            pipe::put_content(&mut input, content);
        }
    }
    run(&mut command("Batches"), &input, pipe::read_frame).collect()
}

/// The partition, out of `count`, that the Java producer would choose for each key.
pub fn partitions(keys: &[Vec<u8>], count: u32) -> Vec<u32> {
    let mut input = Vec::new();
    for key in keys {
        input.extend(count.to_be_bytes());
        pipe::put_bytes(&mut input, Some(key));
    }
    run(&mut command("Partitions"), &input, pipe::read_u32).collect()
}

/// What Kafka's serializers write for each Java type and literal, such as `("int", "-7")`.
pub fn serialize<'a>(values: impl IntoIterator<Item = (&'a str, &'a str)>) -> Vec<Vec<u8>> {
    let mut input = Vec::new();
    for text in values.into_iter().flat_map(<[_; 2]>::from) {
        pipe::put_bytes(&mut input, Some(text.as_bytes()));
    }
    run(&mut command("Serializers"), &input, pipe::read_frame).collect()
}

pub(crate) fn read_back(brokers: &str, topic: &str, isolation: &str) -> impl Iterator<Item = Stored> + use<> {
    let mut consumer = command("ReadBack");
    run(consumer.args([brokers, topic, isolation]), &[], pipe::read_stored)
}

type Parser<T> = fn(&mut BufReader<ChildStdout>) -> io::Result<T>;

fn run<T>(command: &mut Command, input: &[u8], parse: Parser<T>) -> Output<T> {
    let mut file = tempfile::tempfile().expect("making a scratch file");
    let written = file.write_all(input).and_then(|()| file.rewind());
    written.expect("writing a scratch file");
    let started = command.stdin(file).stdout(Stdio::piped()).spawn();
    let mut child = started.expect("starting Java");
    let stdout = BufReader::with_capacity(1 << 16, child.stdout.take().expect("a pipe"));
    Output { child, stdout, parse }
}

/// A program's output, item by item. It ends only if the program succeeded.
struct Output<T> {
    child: Child,
    stdout: BufReader<ChildStdout>,
    parse: Parser<T>,
}

impl<T> Iterator for Output<T> {
    type Item = T;

    fn next(&mut self) -> Option<T> {
        if self.stdout.fill_buf().expect("Java's output").is_empty() {
            let status = self.child.wait().expect("waiting for Java");
            assert!(status.success(), "the Java program failed: {status}");
            return None;
        }
        Some((self.parse)(&mut self.stdout).expect("the Java program's output was cut short"))
    }
}

impl<T> Drop for Output<T> {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
