//! Feeds arbitrary replies to the real clients, through their public transport.
//!
//! A target names the replies to aim at, and a scenario: ordinary use of a client in the test kit's simulation. The
//! fuzzer's input replaces those replies, one after another. Once it is used up the server is honest again, so the
//! scenario can require that the client recovers.
//!
//! An input is a byte that picks the scenario's variant, a byte that decides how reads are split, and then the replies
//! with [`SEPARATOR`] between. The seeds are the honest server's own replies.

pub mod consumer;
pub mod fetching;
mod forgery;
pub mod producer;
pub mod transaction;

use std::sync::{Arc, Mutex};
use std::{env, fs, path::Path};

use batchling_testkit::{Server, Simulation};
pub use forgery::Aim;
use forgery::{Forger, Script};

/// Stands between replies. Unlike a length, it survives insertions and splices.
pub const SEPARATOR: &[u8] = b"\n--\n";

/// Each forged reply can cost minutes of virtual time, so a scenario's patience depends on this limit.
pub const MAX_FORGERIES: usize = 16;

/// Defines a fuzz target from an [`Aim`] and a scenario, which is a `fn(&Case)`.
#[macro_export]
macro_rules! target {
    ($aim:expr, $scenario:expr) => {
        libfuzzer_sys::fuzz_target!(init: $crate::write_seeds($aim, $scenario), |input: &[u8]| {
            $scenario(&$crate::Case::new($aim, input));
        });
    };
}

/// One input of the fuzzer.
pub struct Case {
    /// Eight bits for the scenario to choose its settings by.
    pub variant: u8,
    splits: u8,
    aim: Aim,
    script: Arc<Mutex<Script>>,
}

impl Case {
    /// Reads an input. Any bytes will do.
    pub fn new(aim: Aim, input: &[u8]) -> Self {
        let (&[variant, splits], replies) = input.split_first_chunk().unwrap_or((&[0, 0], &[]));
        Self { variant, splits, aim, script: Arc::new(Mutex::new(Script::new(replies))) }
    }

    /// One bit of the variant.
    pub fn flag(&self, bit: u8) -> bool {
        self.variant >> bit & 1 == 1
    }

    /// A simulation whose network leads to `server`, but carries this case's replies in place of the server's.
    pub fn simulate(&self, server: &(impl Server + Clone)) -> Simulation {
        let forger = Forger { server: server.clone(), aim: self.aim, script: Arc::clone(&self.script) };
        let simulation = Simulation::with_seed(&forger, self.splits.into());
        if self.splits > 0 {
            simulation.set_max_transfer(self.splits.into());
        }
        simulation
    }
}

/// Runs each variant against the honest server, and saves its replies in the folder that `BATCHLING_SEEDS` names.
pub fn write_seeds(aim: Aim, scenario: fn(&Case)) {
    let Some(folder) = env::var_os("BATCHLING_SEEDS") else { return };
    for variant in 0..=u8::MAX {
        let settings = [variant, if variant % 3 == 0 { variant } else { 0 }];
        let case = Case::new(aim, &settings);
        scenario(&case);
        let replies = &case.script.lock().expect("an unpoisoned script").honest;
        let seed = [&settings[..], &replies.join(SEPARATOR)].concat();
        fs::write(Path::new(&folder).join(format!("seed-{variant}")), seed).expect("writing a seed");
    }
}
