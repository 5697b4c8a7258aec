//! Runs batchling and its peers in turn against one real Kafka broker, and prints medians and ratios.

mod cases;
mod client;
mod table;

use anyhow::Result;
use batchling_real::{Cluster, Kafka};
use clap::builder::PossibleValuesParser;
use clap::{Parser, value_parser};

use cases::{CASES, Case};
use client::{CLIENTS, Client, Run};
use table::{Row, Table};

/// Times batchling beside other clients on real Kafka
#[derive(Parser)]
#[command(bin_name = "tests/run bench")]
struct Options {
    /// The cases to run; all of them by default
    #[arg(value_parser = PossibleValuesParser::new(CASES.iter().map(|case| case.name)))]
    cases: Vec<String>,
    /// The clients to run, separated by commas
    #[arg(long, value_delimiter = ',', value_parser = CLIENTS, default_values = CLIENTS)]
    clients: Vec<String>,
    /// How many times each client runs each case
    #[arg(long, default_value_t = 3, value_parser = value_parser!(u32).range(1..))]
    rounds: u32,
    /// How many records a run sends, in place of the case's number
    #[arg(long, value_parser = value_parser!(u64).range(1..))]
    records: Option<u64>,
}

fn main() -> Result<()> {
    let options = Options::parse();
    let clients = options.clients.iter().map(|name| Client::prepare(name));
    let clients = clients.collect::<Result<Vec<_>>>()?;
    let cluster = Cluster::with_brokers(1)
        .at_full_speed()
        .property("log.initial.task.delay.ms", "0")
        .property("log.retention.check.interval.ms", "5000")
        .start();

    let is_chosen = |case: &&Case| options.cases.is_empty() || options.cases.iter().any(|name| name == case.name);
    for case in CASES.iter().filter(is_chosen) {
        let records = options.records.unwrap_or(case.records);
        let case = Case { records, ..*case };
        let table = measure(&case, &clients, options.rounds, &cluster)?;
        println!(
            "\n{}, median of {}: {} partitions, {}\n\n{table}",
            case.name,
            options.rounds,
            case.partitions,
            case.flags(),
        );
    }
    Ok(())
}

/// The clients take turns, so that a drift in the machine's speed falls on all alike.
fn measure<'a>(case: &Case, clients: &'a [Client], rounds: u32, kafka: &Kafka) -> Result<Table<'a>> {
    // The broker's JVM needs warming up too.
    clients[0].run(case, kafka)?;
    let mut runs: Vec<Vec<Run>> = clients.iter().map(|_| Vec::new()).collect();
    for round in 1..=rounds {
        for (client, runs) in clients.iter().zip(&mut runs) {
            let run = client.run(case, kafka)?;
            eprintln!("{} {round}/{rounds} {}: {:.0} ns", case.name, client.name, run.cpu_ns_per_record);
            runs.push(run);
        }
    }
    let row = |(client, runs): (&'a Client, &Vec<Run>)| Row::of(&client.name, runs);
    Ok(Table(clients.iter().zip(&runs).map(row).collect()))
}
