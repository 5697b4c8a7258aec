//! Times `batchling consume` beside kcat, with `-f` and with `-J`, and compares its memory on two sizes of topic.
//!
//! The arguments are the command's path and, if not 2,000,000, the records in the larger topic.

use std::io::{self, BufWriter, Write};
use std::process::{Command, ExitCode, Stdio};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use batchling_bench::conclude;

const ROUNDS: usize = 3;
/// A kcat that takes this many times as long as the other runs only the first round.
const FAR_BEHIND: f64 = 1.5;
const TARGET_RATIO: f64 = 3.0;
/// The larger topic has this many times the records of the smaller.
const SIZES: u64 = 4;
/// How much more memory the larger topic may take, since the number of fetches in hand varies.
const MEMORY_RATIO: f64 = 1.25;
const CASES: [&[&str]; 2] = [&["-f", r"%t [%p] %o %T %k: %s\n"], &["-J"]];
/// On its defaults, kcat pauses whenever its queue is full, and waits for a last fetch. It is run both ways.
const KCAT_TUNING: &[&str] =
    &["-Xqueued.min.messages=10000000", "-Xqueued.max.messages.kbytes=2000000", "-Xfetch.wait.max.ms=10"];

#[derive(Clone, Copy)]
struct Run {
    seconds: f64,
    peak_mib: f64,
    bytes: u64,
}

fn main() -> Result<ExitCode> {
    let mut arguments = std::env::args().skip(1);
    let ours = arguments.next().context("give the path of batchling")?;
    let records = arguments.next().map_or(Ok(2_000_000), |records| records.parse::<u64>())?;
    let (kafka, _cluster) = batchling_bench::kafka();
    let (broker, small, large) = (kafka.bootstrap(), kafka.new_topic(6, &[]), kafka.new_topic(6, &[]));
    fill(&ours, broker, &small, records / SIZES)?;
    fill(&ours, broker, &large, records)?;

    let (mut is_met, mut measured) = (true, Vec::new());
    for flags in CASES {
        let clients = [
            ("batchling", [&ours, "consume", "-t", &large], &[][..]),
            ("kcat", ["kcat", "-C", "-t", &large], &[]),
            ("kcat, tuned", ["kcat", "-C", "-t", &large], KCAT_TUNING),
            ("batchling, smaller topic", [&ours, "consume", "-t", &small], &[]),
        ];
        let mut runs: [Vec<Run>; 4] = Default::default();
        for round in 0..ROUNDS {
            for (at, (_, command, tuning)) in clients.iter().enumerate() {
                let is_behind = |other: usize| runs[at][0].seconds > FAR_BEHIND * runs[other][0].seconds;
                if round == 0 || command[0] != "kcat" || !(is_behind(1) || is_behind(2)) {
                    runs[at].push(time(&[command, *tuning, flags, &["-b", broker, "-e", "-q"]].concat())?);
                }
            }
        }
        let medians = runs.map(|mut runs| {
            runs.sort_by(|a, b| a.seconds.total_cmp(&b.seconds));
            Run { peak_mib: runs.iter().map(|run| run.peak_mib).fold(0.0, f64::max), ..runs[runs.len() / 2] }
        });
        for ((name, ..), Run { seconds, peak_mib, bytes }) in clients.iter().zip(medians) {
            println!("{} {name:<26}{seconds:8.2} s {peak_mib:8.1} MiB resident {bytes:12} bytes printed", flags[0]);
        }
        let [ours, kcat, tuned, smaller] = medians;
        ensure!(ours.bytes > records && [kcat.bytes, tuned.bytes] == [ours.bytes; 2], "the outputs differ in size");
        let (ratio, growth) = (kcat.seconds.min(tuned.seconds) / ours.seconds, ours.peak_mib / smaller.peak_mib);
        measured.push(format!("`{}` {ratio:.2}x, in {growth:.2}x the memory of a smaller topic", flags[0]));
        is_met &= ratio >= TARGET_RATIO && growth <= MEMORY_RATIO;
    }
    [small, large].iter().for_each(|topic| kafka.delete_topic(topic));
    Ok(conclude(is_met, &measured.join("; ")))
}

/// The values are about 100 bytes of JSON, whose quotes `-J` has to escape.
fn fill(program: &str, broker: &str, topic: &str, records: u64) -> Result<()> {
    let mut command = Command::new(program);
    let mut child = command.args(["produce", "-b", broker, "-t", topic, "-K="]).stdin(Stdio::piped()).spawn()?;
    let mut input = BufWriter::new(child.stdin.take().context("no pipe")?);
    for number in 0..records {
        let (device, reading) = (number % 10_000, number * 7919 % 100_003);
        write!(input, r#"meter-{device:04}={{"device":"meter-{device:04}","sequence":{number},"#)?;
        writeln!(input, r#""watts":{reading},"site":"north-substation","status":"ok"}}"#)?;
    }
    drop(input.into_inner()?);
    ensure!(child.wait()?.success(), "could not fill the topic");
    Ok(())
}

/// The output goes through a pipe, as it would to another program. GNU time gives the peak memory.
fn time(command: &[&str]) -> Result<Run> {
    let (mut timed, started) = (Command::new("time"), Instant::now());
    let mut child = timed.arg("--format=%M").args(command).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
    let mut output = io::BufReader::with_capacity(1 << 16, child.stdout.take().context("no pipe")?);
    let bytes = io::copy(&mut output, &mut io::sink())?;
    let ended = child.wait_with_output()?;
    let (seconds, said) = (started.elapsed().as_secs_f64(), String::from_utf8_lossy(&ended.stderr));
    ensure!(ended.status.success(), "{command:?} failed: {said}");
    let kilobytes: f64 = said.lines().last().unwrap_or_default().parse().with_context(|| said.to_string())?;
    Ok(Run { seconds, peak_mib: kilobytes / 1024.0, bytes })
}
