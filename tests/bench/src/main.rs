//! Runs batchling and its peers in turn, and prints medians, ratios and a verdict on each target.

mod cases;
mod chart;
mod client;
mod corpus;
mod results;
mod stage;
mod tables;
mod targets;

use std::collections::BTreeSet;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::{env, fs, thread};

use anyhow::{Context, Result, anyhow, ensure};
use clap::builder::{PossibleValue, PossibleValuesParser};
use clap::{Parser, value_parser};
use workload::Job;

use cases::{Broker, Case};
use client::{Client, Programs};
use results::{Results, Run};
use stage::{DISCARDING_BROKER, Stage};

const DOCUMENT: &str = "docs/performance.md";
const CHART: &str = "docs/performance.svg";
/// What the group `bench-amqp` printed in the last full run.
const RABBITMQ: &str = "target/bench-amqp.txt";
const MARKERS: [&str; 2] = ["<!-- Written by `tests/run bench --docs`, from here. -->\n", "<!-- To here. -->\n"];

/// Times batchling beside other clients
#[derive(Parser)]
#[command(
    bin_name = "tests/run bench",
    after_help = "`tests/run bench links` measures slow uplinks instead, and `tests/run bench topics` many topic names."
)]
struct Options {
    /// The cases to run; all of them by default
    #[arg(value_parser = case_names())]
    cases: Vec<String>,
    /// The clients to run, separated by commas; all of them by default
    #[arg(long, value_delimiter = ',')]
    clients: Vec<Client>,
    /// How many times each client runs each case
    #[arg(long, default_value_t = 3, value_parser = value_parser!(u32).range(1..))]
    rounds: u32,
    /// The most records that a run may send
    #[arg(long, value_parser = value_parser!(u64).range(1..))]
    records: Option<u64>,
    /// Each run is added to this file, and replaces its client's earlier results for its case
    #[arg(long, value_name = "FILE", default_value = "target/bench.jsonl")]
    results: PathBuf,
    /// Run nothing, and write the results into docs/performance.md and its chart
    #[arg(long, conflicts_with_all = ["cases", "clients", "rounds", "records"])]
    docs: bool,
}

fn case_names() -> PossibleValuesParser {
    cases::all().iter().map(|case| PossibleValue::new(case.name).help(case.about)).into()
}

impl Options {
    fn cases(&self) -> Vec<Case> {
        let mut cases = cases::all();
        cases.retain(|case| self.cases.is_empty() || self.cases.iter().any(|name| name == case.name));
        cases.iter_mut().for_each(|case| case.job.records = case.job.records.min(self.records.unwrap_or(u64::MAX)));
        cases
    }

    fn clients(&self, case: &Case) -> impl Iterator<Item = Client> {
        let is_chosen = |client: &Client| self.clients.is_empty() || self.clients.contains(client);
        case.clients.iter().copied().filter(is_chosen).filter(|client| client.excuse(case).is_none())
    }
}

fn main() -> Result<()> {
    let options = Options::parse();
    let mut results = Results::load(&options.results)?;
    if options.docs {
        return write_docs(&results);
    }
    let cases = options.cases();
    let mut programs = BTreeSet::from([DISCARDING_BROKER.into()]);
    for case in &cases {
        programs.extend(options.clients(case).chain([Client::Batchling]).map(|client| client.program(case)));
    }
    let stage = Stage::new(Programs::prepare(programs));

    let mut failures = 0;
    for case in &cases {
        failures += measure(case, &options, &stage, &mut results)?;
        println!("\n{}", tables::case(&results, case));
    }
    println!("{}\n{}", tables::summary(&results, &cases), tables::absences(&results, &cases));
    println!("From all the results in {}:\n\n{}", options.results.display(), tables::targets(&results));
    ensure!(failures == 0, "{failures} runs failed");
    Ok(())
}

/// The clients take turns, so that a drift in the machine's speed falls on all alike. Gives how many runs failed.
fn measure(case: &Case, options: &Options, stage: &Stage, results: &mut Results) -> Result<u32> {
    // The harness of real Kafka panics when it gives up.
    let run = |client, case: &Case| {
        catch_unwind(AssertUnwindSafe(|| stage.run(client, case))).unwrap_or(Err(anyhow!("Kafka failed")))
    };
    if case.broker != Broker::Discarding {
        // The broker's JVM needs warming up too.
        let job = Job { seconds: 3.0, pause_ms: 0, ..case.job.clone() };
        _ = run(Client::Batchling, &Case { job, ..case.clone() });
    }
    let mut failures = 0;
    for round in 1..=options.rounds {
        for client in options.clients(case) {
            if round > 1 && case.is_variation() && results.of(case.name).is_outclassed(client) {
                continue;
            }
            let outcome = run(client, case).map_err(|error| format!("{error:#}"));
            let news = outcome.as_ref().map_or_else(String::clone, |it| tables::number(it.cpu_ns_per_record) + " ns");
            eprintln!("{} {round}/{} {client}: {news}", case.name, options.rounds);
            failures += u32::from(outcome.is_err());
            let run = Run { case: case.name.into(), client, round, machine: machine()?, outcome };
            results.record(run, &options.results)?;
        }
    }
    Ok(failures)
}

fn write_docs(results: &Results) -> Result<()> {
    ensure!(!results.runs().is_empty(), "there are no results yet: run `tests/run bench` first");
    let (old, [start, end]) = (fs::read_to_string(DOCUMENT)?, MARKERS);
    let ((before, _), (_, after)) = old.split_once(start).zip(old.split_once(end)).context("the markers are gone")?;
    let tables = tables::document(results, &fs::read_to_string(RABBITMQ).unwrap_or_default());
    fs::write(DOCUMENT, format!("{before}{start}\n{tables}\n{end}{after}"))?;
    Ok(fs::write(CHART, chart::svg(results, &cases::all()[0]))?)
}

fn machine() -> Result<String> {
    let info = fs::read_to_string("/proc/cpuinfo")?;
    let model = info.lines().find_map(|line| line.strip_prefix("model name")?.split_once(": "));
    Ok(format!("{} cores of {}", thread::available_parallelism()?, model.map_or(env::consts::ARCH, |(_, name)| name)))
}

/// A path in the folder that `tests/run` removes when it ends.
fn scratch(name: &str) -> String {
    env::temp_dir().join(name).display().to_string()
}
