//! Runs the real handle and runner through random settings, traffic and faults, and checks every promise.
//!
//! `simulate COUNT` runs the seeds below `COUNT`, and `simulate FIRST..END` a range of them.
//! `simulate replay SEED` runs one, and prints all that happens.

mod application;
mod audit;
mod causes;
mod dice;
mod faults;
#[cfg(feature = "alloc")]
mod interrupted_lock;
mod interrupts;
mod journal;
mod link;
#[cfg_attr(feature = "alloc", path = "heap_memory.rs")]
#[cfg_attr(not(feature = "alloc"), path = "static_memory.rs")]
mod memory;
mod message;
mod races;
mod recovery;
mod refusals;
mod run;
mod setup;
mod waiting;

use audit::Totals;
use std::{env, ops::Range, panic, process::ExitCode};

/// After this many, more failures say nothing new.
const MAX_FAILURES: usize = 10;

fn main() -> ExitCode {
    let arguments: Vec<String> = env::args().skip(1).collect();
    let request = match &arguments[..] {
        [word, seed] if word == "replay" => seed.parse().ok().map(|seed: u64| (seed..seed + 1, true)),
        [seeds] => parse_seeds(seeds).map(|seeds| (seeds, false)),
        _ => None,
    };
    let Some((seeds, verbose)) = request else {
        eprintln!("Usage: simulate COUNT | FIRST..END | replay SEED");
        return ExitCode::from(2);
    };
    let (totals, failed) = run_all(seeds, verbose);
    println!("{totals}");
    if failed.is_empty() {
        return ExitCode::SUCCESS;
    }
    println!("These seeds failed: {failed:?}. To watch one: tests/run {} replay SEED", memory::GROUP);
    ExitCode::FAILURE
}

fn parse_seeds(text: &str) -> Option<Range<u64>> {
    let (first, end) = text.split_once("..").unwrap_or(("0", text));
    Some(first.parse().ok()?..end.parse().ok()?)
}

/// Gives the totals of the seeds that passed, and the seeds that failed.
fn run_all(seeds: Range<u64>, verbose: bool) -> (Totals, Vec<u64>) {
    let mut totals = Totals::default();
    let fails = |&seed: &u64| match panic::catch_unwind(|| run::run(seed, verbose)) {
        Ok(more) => {
            totals += more;
            false
        }
        Err(_) => {
            eprintln!("(that was seed {seed})");
            true
        }
    };
    let failed = seeds.filter(fails).take(MAX_FAILURES).collect();
    (totals, failed)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_promises_hold_under_random_faults() {
        let (totals, failed) = run_all(0..40, false);
        assert_eq!(failed, [0; 0]);
        assert!(totals.delivered > 0 && totals.not_written > 0 && totals.unknown > 0, "{totals}");
    }

    #[test]
    fn a_seed_always_gives_the_same_run() {
        assert_eq!(run_all(40..45, false), run_all(40..45, false));
    }
}
