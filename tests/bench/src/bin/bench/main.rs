//! Runs batchling and its peers in turn, and prints medians, ratios and a verdict on each target.

mod cases;
mod chart;
mod client;
mod corpus;
mod judge;
mod levels;
mod results;
mod stage;
mod suites;
mod tables;
mod targets;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::{Instant, UNIX_EPOCH};
use std::{env, fs, thread};

use anyhow::{Context, Result, ensure};
use batchling_bench::{DiscardingBroker, number};
use clap::builder::{PossibleValue, PossibleValuesParser, RangedU64ValueParser};
use clap::{Parser, value_parser};
use workload::Job;

use cases::{Broker, Case, DRAWN_BYTES};
use client::{Client, Programs};
use results::{Results, Run};
use stage::Stage;
use suites::Suite;

const DOCUMENT: &str = "docs/performance.md";
const CHART: &str = "docs/performance.svg";
const MARKERS: [&str; 2] = ["<!-- Written by `tests/run bench --docs`, from here. -->\n", "<!-- To here. -->\n"];

/// Times batchling beside other clients
#[derive(Parser)]
#[command(
    bin_name = "tests/run bench",
    after_help = "`tests/run bench links` measures slow uplinks instead, and `tests/run bench topics` many topic names."
)]
struct Options {
    /// What to run; by default, all but the cases that run on request
    #[arg(value_parser = names())]
    names: Vec<String>,
    /// The clients to run, separated by commas; all of them by default
    #[arg(long, value_delimiter = ',')]
    clients: Vec<Client>,
    /// How many rounds each case has; by default five if it has a target, and otherwise one
    #[arg(long, value_parser = value_parser!(u32).range(1..))]
    rounds: Option<u32>,
    /// The most records that a run may send
    #[arg(long, value_parser = value_parser!(u64).range(1..))]
    records: Option<u64>,
    /// The bytes of a value in `value-drawn`, to repeat an earlier draw
    #[arg(long, value_name = "BYTES", value_parser = RangedU64ValueParser::<usize>::new().range(1..=*DRAWN_BYTES.end() as u64))]
    size: Option<usize>,
    /// Each run is added to this file, and replaces its client's earlier results for its case
    #[arg(long, value_name = "FILE", default_value = "target/bench.jsonl")]
    results: PathBuf,
    /// Build the programs, and run nothing
    #[arg(long)]
    build: bool,
    /// Run nothing, and write the results into docs/performance.md and its chart
    #[arg(long, conflicts_with_all = ["names", "clients", "rounds", "records", "size", "build"])]
    docs: bool,
}

fn names() -> PossibleValuesParser {
    let help = |case: &Case| format!("{}{}", case.about, if case.is_on_request { " (on request)" } else { "" });
    let cases =
        cases::all(*DRAWN_BYTES.start()).into_iter().map(|case| PossibleValue::new(case.name).help(help(&case)));
    cases.chain(suites::ALL.map(|suite| PossibleValue::new(suite.name).help(suite.about))).into()
}

impl Options {
    fn cases(&self, all: &[Case]) -> Vec<Case> {
        let is_chosen = |case: &&Case| self.is_named(case.name) || self.names.is_empty() && !case.is_on_request;
        let mut cases = Vec::from_iter(all.iter().filter(is_chosen).cloned());
        cases.iter_mut().for_each(|case| case.job.records = case.job.records.min(self.records.unwrap_or(u64::MAX)));
        cases
    }

    /// The options for cases do not apply to a suite, so with any of them a suite runs only if it is named.
    fn suites(&self) -> impl Iterator<Item = &Suite> {
        let is_full =
            self.names.is_empty() && self.clients.is_empty() && self.rounds.is_none() && self.records.is_none();
        suites::ALL.iter().filter(move |suite| is_full || self.is_named(suite.name))
    }

    fn is_named(&self, name: &str) -> bool {
        self.names.iter().any(|named| named == name)
    }

    fn clients(&self, case: &Case) -> impl Iterator<Item = Client> {
        let is_chosen = |client: &Client| self.clients.is_empty() || self.clients.contains(client);
        case.clients.iter().copied().filter(is_chosen).filter(|client| client.excuse(case).is_none())
    }

    fn rounds(&self, case: &Case) -> u32 {
        self.rounds.unwrap_or(if targets::of(case.name).is_empty() { 1 } else { targets::ROUNDS })
    }

    fn programs(&self, cases: &[Case]) -> BTreeSet<String> {
        let mut programs = BTreeSet::from([DiscardingBroker::PROGRAM.into()]);
        for case in cases {
            programs.extend(self.clients(case).chain([Client::Batchling]).map(|client| client.program(case)));
        }
        programs.extend(self.suites().flat_map(|suite| suite.programs).map(|&name| name.into()));
        programs
    }
}

fn main() -> Result<()> {
    let options = Options::parse();
    let results = Results::load(&options.results)?;
    let all = cases::all(options.size.unwrap_or_else(cases::draw_bytes));
    if options.docs {
        return write_docs(&results, &all, &options.results);
    }
    let cases = options.cases(&all);
    let programs = Programs::prepare(options.programs(&cases));
    if options.build {
        return programs.check();
    }
    let (stage, clock, started) = (Stage::new(programs), Instant::now(), UNIX_EPOCH.elapsed()?.as_secs());
    let mut bench = Bench { options: &options, stage, results, clock, started, failures: 0 };
    // On Kafka a case runs alone, so that its rounds find the broker warmed up for it.
    for group in cases.chunk_by(|a, b| a.broker == Broker::Discarding && b.broker == Broker::Discarding) {
        bench.measure(group)?;
        group.iter().for_each(|case| println!("\n{}", tables::case(&bench.results, case)));
    }
    options.suites().try_for_each(|suite| bench.run_suite(suite))?;

    let Bench { results, failures, .. } = &bench;
    println!("{}\n{}", tables::summary(results, &cases), tables::absences(results, &cases));
    let file = &options.results;
    println!("From all the results in {}:\n\n{}", file.display(), tables::targets(results, &all, file));
    ensure!(*failures == 0, "{failures} runs failed");
    Ok(())
}

/// One run of the benchmark.
struct Bench<'a> {
    options: &'a Options,
    stage: Stage,
    results: Results,
    clock: Instant,
    started: u64,
    failures: u32,
}

impl Bench<'_> {
    /// The cases and their clients take turns, so that a drift in the machine's speed falls on all alike.
    fn measure(&mut self, cases: &[Case]) -> Result<()> {
        let options = self.options;
        cases.iter().for_each(|case| self.stage.warm_up(case));
        for round in 1..=cases.iter().map(|case| options.rounds(case)).max().unwrap_or(0) {
            for case in cases.iter().filter(|case| round <= options.rounds(case)) {
                for client in options.clients(case) {
                    if round == 1 || judge::needs(&self.results.of(case.name), case, client) {
                        self.run(case, client, round)?;
                    }
                }
            }
        }
        Ok(())
    }

    fn run(&mut self, case: &Case, client: Client, round: u32) -> Result<()> {
        let chosen = match round {
            1 => levels::choose(&self.stage, case, client),
            _ => Ok(self.results.of(case.name).runs_of(client).find_map(|run| run.level)),
        };
        let level = chosen.as_ref().ok().copied().flatten();
        let suited = Case { job: Job { level, ..case.job.clone() }, ..case.clone() };
        let outcome = chosen.and_then(|_| self.stage.run(client, &suited)).map_err(|error| format!("{error:#}"));
        let news = outcome.as_ref().map_or_else(String::clone, |report| {
            format!("{} ns, {} a second", number(report.cpu_ns_per_record), number(report.records_per_second))
        });
        self.note(&format!("{} {round}/{} {client}: {news}", case.name, self.options.rounds(case)));
        self.failures += u32::from(outcome.is_err());
        let (started, value_bytes) = (self.started, case.job.value_bytes);
        let run =
            Run { case: case.name.into(), client, round, started, machine: machine()?, value_bytes, level, outcome };
        self.results.record(run, &self.options.results)
    }

    fn run_suite(&mut self, suite: &Suite) -> Result<()> {
        let (kafka, file) = (suite.needs_kafka.then(|| self.stage.kafka().bootstrap()), &self.options.results);
        println!("{}", suite.run(kafka, file)?);
        let has_ended = suite.verdict(file).is_some();
        self.note(&format!("{} has {}", suite.name, if has_ended { "ended" } else { "failed" }));
        self.failures += u32::from(!has_ended);
        Ok(())
    }

    fn note(&self, news: &str) {
        eprintln!("{:4} s  {news}", self.clock.elapsed().as_secs());
    }
}

fn write_docs(results: &Results, cases: &[Case], file: &Path) -> Result<()> {
    ensure!(!results.runs().is_empty(), "there are no results yet: run `tests/run bench` first");
    let (old, [start, end]) = (fs::read_to_string(DOCUMENT)?, MARKERS);
    let ((before, _), (_, after)) = old.split_once(start).zip(old.split_once(end)).context("the markers are gone")?;
    let tables = tables::document(results, cases, file);
    fs::write(DOCUMENT, format!("{before}{start}\n{tables}\n{end}{after}"))?;
    Ok(fs::write(CHART, chart::svg(results, &cases[0]))?)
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
