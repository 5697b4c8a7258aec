//! Starts Kafka, prints its addresses, and runs until a signal.
//!
//! The arguments are a number of brokers, or `old` and the class path of a version that needs ZooKeeper.

use std::error::Error;

use batchling_kafka::{Cluster, Kafka, OldKafka};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

fn main() -> Result<(), Box<dyn Error>> {
    let arguments = Vec::from_iter(std::env::args().skip(1));
    if let [kind, class_path] = &arguments[..]
        && kind == "old"
    {
        return serve(&OldKafka::start(class_path));
    }
    let brokers = arguments.first().and_then(|count| count.parse().ok());
    let brokers = brokers.filter(|count| (1..=9).contains(count));
    serve(&Cluster::with_brokers(brokers.ok_or("give a number of brokers from 1 to 9")?).start())
}

fn serve(kafka: &Kafka) -> Result<(), Box<dyn Error>> {
    let mut signals = Signals::new([SIGHUP, SIGINT, SIGTERM])?;
    println!("{}", kafka.bootstrap());
    signals.forever().next();
    Ok(())
}
