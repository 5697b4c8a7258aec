//! The RabbitMQ publisher on the test kit's broker.

mod confirms;
mod connection;
mod links;
mod messages;
mod refusals;
mod simulation;
mod spool;
mod transactions;

use std::sync::{Arc, Mutex};
use std::time::Duration;

use batchling::amqp::{Config, Message, Outcome, Publisher, Reason};
use batchling::{Capacity, Cause};
use batchling_testkit::Simulation;
use batchling_testkit::amqp::Broker;

const QUEUE: &str = "readings";
const MINUTE: Duration = Duration::from_secs(60);
const SECOND: Duration = Duration::from_secs(1);
const CONFIRMED: Outcome = Outcome::Confirmed { may_repeat: false };
const REPEATED: Outcome = Outcome::Confirmed { may_repeat: true };

fn refused(reason: Reason) -> Outcome {
    Outcome::Refused(Cause::Amqp(reason))
}

/// A publisher with buffers of 512 bytes, and a broker with one queue.
struct Rig {
    broker: Broker,
    simulation: Simulation,
    publisher: Publisher,
    outcomes: Arc<Mutex<Vec<(u64, Outcome)>>>,
}

impl Rig {
    fn new() -> Self {
        Self::with(|config| config)
    }

    fn with(configure: impl FnOnce(Config) -> Config) -> Self {
        Self::build(0, Capacity { buffer: 512, ..Capacity::host(64 * 1024) }, false, configure)
    }

    fn build(seed: u64, capacity: Capacity, takes_turns: bool, configure: impl FnOnce(Config) -> Config) -> Self {
        let broker = Broker::new().with_queue(QUEUE);
        let simulation = Simulation::with_seed(&broker, seed);
        let outcomes = Arc::new(Mutex::new(Vec::new()));
        let witness = Arc::clone(&outcomes);
        let config = Config::new(Broker::ADDRESS)
            .on_outcome(move |message| witness.lock().unwrap().push((message.tag(), message.outcome())));
        let (publisher, mut runner) = simulation.publisher_and_runner(configure(config), capacity);
        let (duplex, turn_taking) = (simulation.transport(), simulation.turn_taking_transport());
        simulation
            .spawn(async move { if takes_turns { runner.run(turn_taking).await } else { runner.run(duplex).await } });
        Self { broker, simulation, publisher, outcomes }
    }

    /// Connects and proves the default exchange, so that later messages share a write. The queue stays empty.
    fn warm(self) -> Self {
        self.publisher.try_publish("", "nowhere", Message::new("").mandatory(false)).unwrap();
        assert_eq!(self.settle(), [CONFIRMED]);
        self
    }

    fn publish(&self, body: &str) {
        self.publisher.try_publish("", QUEUE, Message::new(body)).unwrap();
    }

    /// Waits for all outcomes, and gives those since the last call.
    fn settle(&self) -> Vec<Outcome> {
        let flushed = self.simulation.block_on(self.publisher.flush(10 * MINUTE));
        assert!(matches!(flushed, Ok(()) | Err(batchling::Error::Undelivered(_))), "{flushed:?}");
        assert_eq!(self.publisher.pool_usage().used, 0);
        assert_eq!(self.broker.seen().violations, [""; 0]);
        self.outcomes.lock().unwrap().drain(..).map(|(_, outcome)| outcome).collect()
    }

    fn bodies(&self) -> Vec<String> {
        self.broker.bodies(QUEUE)
    }
}
