//! Times the spool beside a SQLite outbox, rsyslog's disk queue and plain writes. `tests/run bench-spool` runs this.

mod parts;
mod rsyslog;
mod stage;
mod table;

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Instant;

use anyhow::Result;
use clap::{Parser, ValueEnum};

use stage::Stage;
use table::Table;

/// Prints a table of medians, from rounds in which the contenders take turns. Fails if a target is missed.
#[derive(Parser)]
#[command(bin_name = "tests/run bench-spool")]
struct Arguments {
    /// What to measure. The default is all of it.
    parts: Vec<Part>,
    /// How often each case runs.
    #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u32).range(1..))]
    rounds: u32,
    /// Divides every count of records by this, to try the benchmark out. The figures then mean little.
    #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u64).range(1..=100))]
    shrink: u64,
    /// An empty folder on the disk that is to be measured.
    #[arg(long, hide = true)]
    folder: PathBuf,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Part {
    /// Storing a backlog offline, and draining it.
    Backlog,
    /// Commits of one record.
    Single,
    /// Sending to the discarding broker, with a spool and without.
    Online,
    /// The same to real Kafka.
    Kafka,
    /// Calls of fdatasync, and bytes written.
    Counts,
    /// A start with 10 MiB and with 10 GiB stored.
    Start,
}

fn main() -> Result<ExitCode> {
    let Arguments { parts, rounds, shrink, folder } = Arguments::parse();
    let stage = Stage::new(folder, rounds, shrink)?;
    let mut table = Table::begin();
    for &part in if parts.is_empty() { Part::value_variants() } else { &parts } {
        let started = Instant::now();
        let result = match part {
            Part::Backlog => parts::backlog(&stage, &mut table),
            Part::Single => parts::single(&stage, &mut table),
            Part::Online => parts::online(&stage, &mut table),
            Part::Kafka => parts::kafka(&stage, &mut table),
            Part::Counts => parts::counts(&stage, &mut table),
            Part::Start => parts::start(&stage, &mut table),
        };
        if let Err(error) = result.and(stage.clear()) {
            table.fail(&format!("{part:?}"), &error);
        }
        table.note(format!("{part:?} took {:.0?}.", started.elapsed()));
    }
    table.note(format!("Medians of {rounds} rounds, for 100-byte values with 10-byte keys and 6 partitions."));
    if shrink > 1 {
        table.note(format!("Every count of records was divided by {shrink}."));
    }
    table.end()
}
