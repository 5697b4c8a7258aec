//! kcat's modes: `batchling -P`, `-C`, `-G`, `-L` and `-Q`.

mod arguments;
mod list;
mod query;

use std::ffi::OsString;

use anyhow::Result;
use clap::{ArgAction, Parser, Subcommand};

pub use self::arguments::is_kcat_line;
use crate::console;
use crate::consume::Consume;
use crate::input::KcatInput;
use crate::produce::Produce;

pub const HELP: &str = "kcat's command lines work too: batchling -P, -C, -G GROUP, -L or -Q, with its flags.";

#[derive(Parser)]
#[command(name = "batchling", args_override_self = true)]
struct Line {
    #[command(subcommand)]
    mode: Mode,

    /// Log to standard error: -v for trouble and unused properties, -vv for everything
    #[arg(short, long, global = true, action = ArgAction::Count, display_order = 100)]
    verbose: u8,
}

#[derive(Subcommand)]
enum Mode {
    /// Send each file, or each line of standard input, as a record
    #[command(short_flag = 'P', override_usage = "batchling -P [OPTIONS] -t <TOPIC> [FILE]...")]
    Send {
        #[command(flatten)]
        produce: Produce,
        #[command(flatten)]
        input: KcatInput,
    },
    #[command(short_flag = 'C', override_usage = "batchling -C [OPTIONS] -t <TOPIC>")]
    Consume(Consume),
    #[command(short_flag = 'L', override_usage = "batchling -L [OPTIONS]")]
    List(list::List),
    #[command(short_flag = 'Q', override_usage = "batchling -Q [OPTIONS] -t <TOPIC:PARTITION:MS>...")]
    Query(query::Query),
}

/// Runs the arguments that follow the program's name.
pub fn run(arguments: Vec<OsString>) -> Result<()> {
    let line = Line::parse_from(arguments::translate(arguments));
    console::start_log(line.verbose);
    match line.mode {
        Mode::Send { produce, input } => produce.like_kcat(input).run(),
        Mode::Consume(consume) => consume.like_kcat().run(),
        Mode::List(list) => list.run(),
        Mode::Query(query) => query.run(),
    }
}
