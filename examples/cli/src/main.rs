//! The `batchling` command.

mod admin;
mod client;
mod completions;
mod connection;
mod console;
mod consume;
mod exit;
mod input;
mod jsonl;
mod kafka;
mod kcat;
mod lock;
mod metadata;
mod monitor;
mod output;
mod perf;
mod produce;
mod publish;
mod request;
mod serdes;
mod signals;
mod spool;
mod spooling;
mod stall;
mod tally;
mod tracker;
mod watch;

use std::ffi::OsString;
use std::process::ExitCode;

use clap::{ArgAction, CommandFactory, Parser, Subcommand};

/// A Kafka producer for the command line, with kcat's flags
#[derive(Parser)]
#[command(name = "batchling", version, propagate_version = true, after_help = format!("{}\n\n{}", kcat::HELP, exit::HELP))]
struct Cli {
    #[command(subcommand)]
    command: Command,

    /// Log to standard error: -v for trouble and unused properties, -vv for everything
    #[arg(short, long, global = true, action = ArgAction::Count, display_order = 100)]
    verbose: u8,
}

#[derive(Subcommand)]
enum Command {
    Produce(produce::Produce),
    Metadata(metadata::Metadata),
    Consume(consume::Consume),
    Request(request::Request),
    Perf(perf::Perf),
    Publish(publish::Publish),
    Spool(spool::Spool),
    #[command(flatten)]
    Chore(admin::Chore),
    Completions(completions::Completions),
}

fn main() -> ExitCode {
    let words = Vec::from_iter(std::env::args_os().skip(1));
    if kcat::is_kcat_line(&words) {
        return exit::exit_code(kcat::run(words));
    }
    let cli = Cli::parse_from(arguments());
    console::start_log(cli.verbose);
    exit::exit_code(match cli.command {
        Command::Produce(command) => command.run(),
        Command::Metadata(command) => command.run(),
        Command::Consume(command) => command.run(),
        Command::Request(command) => command.run(),
        Command::Perf(command) => command.run(),
        Command::Publish(command) => command.run(),
        Command::Spool(command) => command.run(),
        Command::Chore(command) => command.run(),
        Command::Completions(command) => command.run(Cli::command()),
    })
}

/// As in kcat, the separator of `-K=` is an equals sign. clap would drop it unless it stood apart.
fn arguments() -> impl Iterator<Item = OsString> {
    std::env::args_os().flat_map(|argument| match argument.to_str().and_then(|text| text.split_at_checked(2)) {
        Some((flag @ ("-K" | "-D" | "-k" | "-f"), value)) if value.starts_with('=') => vec![flag.into(), value.into()],
        _ => vec![argument],
    })
}
