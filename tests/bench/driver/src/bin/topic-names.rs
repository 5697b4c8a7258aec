//! What a send costs once a producer has used and dropped many topics, and while it keeps many idle ones.
//!
//! `topic-names BROKER [NAMES]` starts the discarding broker at that path. It prints a Markdown table.

use std::env;
use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use batchling_std::{Producer, Record, Topic};
use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::TimeValLike;

const PATIENCE: Duration = Duration::from_secs(60);
const ROUNDS: usize = 9;

/// What each producer sends in a round. Both counts scale with the names, so that a trial is quick.
#[derive(Clone, Copy)]
struct Round {
    streamed: usize,
    /// Records with a flush after each. Every one of them makes the runner look for work.
    alone: usize,
}

struct Subject {
    label: String,
    topic: Topic,
    streamed_ns: Vec<f64>,
    alone_ns: Vec<f64>,
}

impl Subject {
    fn new(label: String, address: &str) -> Result<Self> {
        let topic = Producer::connect(address)?.topic("bench-0")?;
        Ok(Self { label, topic, streamed_ns: Vec::new(), alone_ns: Vec::new() })
    }

    /// Sends one record to each of `count` new topics, and passes each handle to `then`.
    fn use_names(&self, count: usize, mut then: impl FnMut(Topic)) -> Result<()> {
        let producer = self.topic.producer();
        for number in 0..count {
            let topic = producer.topic(&format!("name-{number}"))?;
            topic.send(Record::new("21.5"))?;
            then(topic);
        }
        Ok(producer.flush(PATIENCE)?)
    }

    fn measure(&mut self, round: Round) -> Result<()> {
        self.streamed_ns.push(self.cpu_ns_per_record(1, round.streamed)?);
        self.alone_ns.push(self.cpu_ns_per_record(round.alone, 1)?);
        Ok(())
    }

    fn cpu_ns_per_record(&self, flushes: usize, records: usize) -> Result<f64> {
        let before = cpu_ns()?;
        for _ in 0..flushes {
            for number in 0..records as u64 {
                self.topic.send(Record::new(&[7; 100]).key(&(number % 10_000).to_be_bytes()))?;
            }
            self.topic.producer().flush(PATIENCE)?;
        }
        Ok((cpu_ns()? - before) as f64 / (flushes * records) as f64)
    }

    fn medians(&mut self) -> [f64; 2] {
        [&mut self.streamed_ns, &mut self.alone_ns].map(|figures| {
            figures.sort_by(f64::total_cmp);
            figures[figures.len() / 2]
        })
    }
}

fn cpu_ns() -> Result<i64> {
    let usage = getrusage(UsageWho::RUSAGE_SELF)?;
    Ok((usage.user_time() + usage.system_time()).num_nanoseconds())
}

/// Prints the table, and gives the number of records that were sent.
fn compare(address: &str, names: usize) -> Result<usize> {
    let idle_topics = names / 10;
    let round = Round { streamed: names * 20, alone: names.div_ceil(50) };
    let fresh = Subject::new("has used no other topic".into(), address)?;
    let used = Subject::new(format!("has used and dropped {names} topics"), address)?;
    let crowded = Subject::new(format!("keeps {idle_topics} idle topics"), address)?;
    let started = Instant::now();
    used.use_names(names, drop)?;
    println!("Using and dropping {names} topics took {:.1?}.\n", started.elapsed());
    let mut handles = Vec::new();
    crowded.use_names(idle_topics, |topic| handles.push(topic))?;

    // The producers take turns, so that a busy spell of the machine slows all of them.
    let mut subjects = [fresh, used, crowded];
    for _ in 0..ROUNDS {
        subjects.iter_mut().try_for_each(|subject| subject.measure(round))?;
    }
    println!(
        "| a producer that | CPU ns/record, streamed | of the first | CPU ns/record, each flushed | of the first |"
    );
    println!("|---|---|---|---|---|");
    let first = subjects[0].medians();
    for subject in &mut subjects {
        let [streamed, alone] = subject.medians();
        let ratios = [streamed / first[0], alone / first[1]];
        println!("| {} | {streamed:.0} | {:.2}x | {alone:.0} | {:.2}x |", subject.label, ratios[0], ratios[1]);
    }
    Ok(names + idle_topics + subjects.len() * ROUNDS * (round.streamed + round.alone))
}

fn run(broker: &mut Child, names: usize) -> Result<()> {
    let mut answers = BufReader::new(broker.stdout.take().context("no pipe")?).lines();
    let sent = compare(&answers.next().context("the broker has ended")??, names)?;
    writeln!(broker.stdin.as_ref().context("no pipe")?)?;
    let stored: usize = answers.next().context("the broker has ended")??.parse()?;
    ensure!(sent == stored, "{sent} records were sent, and the broker counted {stored}");
    Ok(())
}

fn main() -> Result<()> {
    let path = env::args().nth(1).context("run this through `tests/run bench topics`")?;
    let names = env::args().nth(2).map_or(Ok(100_000), |number| number.parse())?;
    let mut broker = Command::new(path).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
    let result = run(&mut broker, names);
    broker.kill()?;
    broker.wait()?;
    result
}
