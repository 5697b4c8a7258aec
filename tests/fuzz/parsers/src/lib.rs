//! The fast targets. An input is all that a server says, and a real client reads it through its public transport.
//!
//! No broker is modelled, and the client has the least memory that will do. So an execution costs little more than the
//! parsing and what follows from it. The client must not panic, spin or allocate much.
//!
//! An input is a byte that picks the client's settings, a byte that decides how reads are split, and then the replies
//! with [`SEPARATOR`] between. [`script`] has their form. The seeds are recorded from the test kit.

pub mod admin;
pub mod amqp;
pub mod consumer;
mod network;
pub mod payloads;
pub mod producer;
mod rig;
pub mod script;
pub mod spool;

pub use network::{Server, Turn};
pub use rig::Rig;
use script::{AmqpScript, KafkaScript};

/// Stands between replies. Unlike a length, it survives insertions and splices.
pub const SEPARATOR: &[u8] = b"\n--\n";

/// Ordinary use of a client.
pub type Scenario = fn(&Rig, &mut dyn Server);

/// Runs a scenario against the Kafka replies in `input`.
pub fn replay(scenario: Scenario, input: &[u8]) {
    if let Some((&settings, replies)) = input.split_first_chunk() {
        scenario(&Rig::new(settings), &mut KafkaScript::new(replies));
    }
}

/// Runs a publisher against the frames in `input`.
pub fn replay_amqp(input: &[u8]) {
    if let Some((&settings, replies)) = input.split_first_chunk() {
        amqp::publish(&Rig::new(settings), &mut AmqpScript::new(replies));
    }
}
