//! The rate of a listener beside Spring Kafka's, on a topic with one busy partition and two idle ones.
//!
//! Each listener is a group's only member, gives every tenth record one attempt and a dead letter, and commits an offset
//! only after the broker has acknowledged the dead letters before it. A rate counts the records that are committed.
//! The argument is the path of the program `listen`.

use std::io::{BufWriter, Write};
use std::process::{Command, ExitCode, Stdio};
use std::{env, iter};

use anyhow::{Context, Result, ensure};
use batchling_bench::conclude;
use batchling_kafka::Kafka;

const RECORDS: u64 = 1_000_000;
const VALUE_BYTES: usize = 100;
const PARTITIONS: u32 = 3;
/// A listener that has not finished by then is stopped.
const SECONDS: u32 = 20;
/// On its defaults Spring waits for a fetch after each dead letter, so its rate is steady from the start.
const DEFAULTS_SECONDS: u32 = 5;
const TARGET: f64 = 5.0;

fn main() -> Result<ExitCode> {
    let listen = env::args().nth(1).context("give the path of the program `listen`")?;
    let (kafka, _cluster) = batchling_bench::kafka();
    let topic = kafka.new_topic(PARTITIONS, &[]);
    let dead_letters = format!("{topic}-dlt");
    kafka.create_topic(&dead_letters, PARTITIONS, &[]);
    fill(&kafka, &topic)?;

    println!("| listener | records | seconds | records/s |\n|---|--:|--:|--:|");
    let mut groups = (0..).map(|number| format!("{topic}-{number}"));
    let mut measure = |name: &str, mut command: Command, mode: &str| {
        let group = groups.next().unwrap_or_default();
        let limit = if mode == "defaults" { DEFAULTS_SECONDS } else { SECONDS };
        command.args([kafka.bootstrap(), &topic, &group, &RECORDS.to_string(), &limit.to_string(), mode]);
        let letters_before = kafka.end_offsets(&dead_letters)[0];
        let output = command.stderr(Stdio::inherit()).output()?;
        ensure!(output.status.success(), "{name} failed");
        let seconds: f64 = str::from_utf8(&output.stdout)?.trim().parse()?;
        let records = kafka.committed(&group, &topic, 0).with_context(|| format!("{name} committed nothing"))?;
        let letters = kafka.end_offsets(&dead_letters)[0] - letters_before;
        ensure!(letters >= records / 10, "{name} committed {records} records with only {letters} dead letters");
        println!("| {name} | {records} | {seconds:.2} | {:.0} |", records as f64 / seconds);
        Ok(records as f64 / seconds)
    };
    // Ours goes first, so the broker is warm for Spring and not for us.
    let ours = measure("batchling", Command::new(&listen), "1")?;
    let on_threads = measure("batchling, on 3 threads", Command::new(&listen), "3")?;
    let defaults = measure("Spring Kafka, defaults", spring()?, "defaults")?;
    let tuned = measure("Spring Kafka, 3 consumers, no seek after an error, no linger", spring()?, "tuned")?;

    let ratio = ours.min(on_threads) / defaults.max(tuned);
    [topic, dead_letters].iter().for_each(|topic| kafka.delete_topic(topic));
    Ok(conclude(ratio >= TARGET, &format!("{ratio:.1}x, the slower of ours over the faster of Spring's")))
}

/// Writes every record to partition 0.
fn fill(kafka: &Kafka, topic: &str) -> Result<()> {
    let mut kcat = kafka.kcat().args(["-P", "-t", topic, "-p", "0"]).stdin(Stdio::piped()).spawn()?;
    let mut input = BufWriter::new(kcat.stdin.take().context("kcat has no input")?);
    for kind in iter::repeat_n("good", 9).chain(["bad"]).cycle().take(RECORDS as usize) {
        writeln!(input, "{kind:.<VALUE_BYTES$}")?;
    }
    drop(input.into_inner()?);
    ensure!(kcat.wait()?.success(), "kcat failed");
    Ok(())
}

fn spring() -> Result<Command> {
    let classes = env::var("BATCHLING_SPRING_CLASSPATH").context("run this through `tests/run bench-listener`")?;
    let mut java = Command::new("java");
    java.args(["-XX:+UseSerialGC", "-Xms512m", "-Xmx512m", "-Dorg.slf4j.simpleLogger.defaultLogLevel=off"]);
    java.args(["-cp", &classes, "Listen"]);
    Ok(java)
}
