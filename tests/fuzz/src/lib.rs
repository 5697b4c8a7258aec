//! The targets that check recovery. They are slow, so the crate `parsers` has fast ones for the same replies.
//!
//! A scenario is ordinary use of a client in the test kit's simulation, and names the replies to aim at. The fuzzer's
//! input replaces those replies, one after another. Once it is used up the server is honest again, so the scenario can
//! require that the client recovers.
//!
//! An input is a byte that picks the scenario, one that picks its variant, one that decides how reads are split, and
//! then the replies with [`SEPARATOR`] between. The seeds are the honest server's own replies.

mod amqp;
mod consumer;
mod fetching;
mod forgery;
mod producer;
mod sasl;
pub mod spool;
mod transaction;

use std::sync::{Arc, Mutex};

use batchling_testkit::ApiKey::{self, *};
use batchling_testkit::{Server, Simulation};
use forgery::{Aim, Forger, Script};
use parsers::SEPARATOR;

/// Each forged reply can cost minutes of virtual time, so a scenario's patience depends on this limit.
const MAX_FORGERIES: usize = 16;

/// The replies to replace, and the use of a client that gets them.
pub struct Scenario(Aim, fn(&Case));

pub const PRODUCER: &[Scenario] = &[
    Scenario(Aim::Kafka(&[ApiVersions]), producer::scenario),
    Scenario(Aim::Kafka(&[Metadata]), producer::scenario),
    Scenario(Aim::Kafka(&[InitProducerId]), producer::scenario),
    // A host that has no wall clock searches the log after each reply that is lost.
    Scenario(Aim::Kafka(&[Produce, ListOffsets, Fetch]), producer::scenario),
    Scenario(Aim::Kafka(&[SaslHandshake, SaslAuthenticate]), sasl::scenario),
    Scenario(Aim::Kafka(TRANSACTION), transaction::scenario),
];
pub const CONSUMER: &[Scenario] = &[
    Scenario(Aim::Kafka(FETCH), |case| consumer::scenario(case, false)),
    Scenario(Aim::Kafka(FETCH), fetching::scenario),
    Scenario(Aim::Kafka(GROUP), |case| consumer::scenario(case, true)),
];
pub const AMQP: &[Scenario] = &[Scenario(Aim::Everything, amqp::scenario)];

const TRANSACTION: &[ApiKey] =
    &[FindCoordinator, InitProducerId, AddPartitionsToTxn, Produce, AddOffsetsToTxn, TxnOffsetCommit, EndTxn];
const FETCH: &[ApiKey] = &[Metadata, Fetch, ListOffsets, OffsetForLeaderEpoch];
const GROUP: &[ApiKey] =
    &[FindCoordinator, JoinGroup, SyncGroup, Heartbeat, LeaveGroup, ConsumerGroupHeartbeat, OffsetCommit, OffsetFetch];

/// Runs the scenario that an input picks.
pub fn forge(scenarios: &[Scenario], input: &[u8]) {
    if let Some((&choice, input)) = input.split_first() {
        let Scenario(aim, scenario) = scenarios[usize::from(choice) % scenarios.len()];
        scenario(&Case::new(aim, input));
    }
}

/// Runs some variants of each scenario against the honest server, and gives its replies as inputs.
pub fn seeds(scenarios: &[Scenario]) -> Vec<Vec<u8>> {
    let seed = |choice: usize, variant: u8| {
        let Scenario(aim, scenario) = scenarios[choice];
        let settings = [variant, if variant.is_multiple_of(3) { variant } else { 0 }];
        let case = Case::new(aim, &settings);
        scenario(&case);
        let replies = case.script.lock().expect("an unpoisoned script").honest.join(SEPARATOR);
        [&[choice as u8][..], &settings, &replies].concat()
    };
    (0..scenarios.len()).flat_map(|choice| (0..=u8::MAX).step_by(5).map(move |variant| seed(choice, variant))).collect()
}

/// One input of the fuzzer.
struct Case {
    /// Eight bits for the scenario to choose its settings by.
    variant: u8,
    splits: u8,
    aim: Aim,
    script: Arc<Mutex<Script>>,
}

impl Case {
    /// Reads an input. Any bytes will do.
    fn new(aim: Aim, input: &[u8]) -> Self {
        let (&[variant, splits], replies) = input.split_first_chunk().unwrap_or((&[0, 0], &[]));
        Self { variant, splits, aim, script: Arc::new(Mutex::new(Script::new(replies))) }
    }

    /// One bit of the variant.
    fn flag(&self, bit: u8) -> bool {
        self.variant >> bit & 1 == 1
    }

    /// A simulation whose network leads to `server`, but carries this case's replies in place of the server's.
    fn simulate(&self, server: &(impl Server + Clone)) -> Simulation {
        let forger = Forger { server: server.clone(), aim: self.aim, script: Arc::clone(&self.script) };
        let simulation = Simulation::with_seed(&forger, self.splits.into());
        if self.splits > 0 {
            simulation.set_max_transfer(self.splits.into());
        }
        simulation
    }
}
