//! Starts as many brokers as its argument says, prints their addresses, and runs until a signal.

use std::error::Error;

use batchling_kafka::Cluster;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

fn main() -> Result<(), Box<dyn Error>> {
    let brokers = std::env::args().nth(1).and_then(|count| count.parse().ok());
    let brokers = brokers.filter(|count| (1..=9).contains(count));
    let cluster = Cluster::with_brokers(brokers.ok_or("give a number of brokers from 1 to 9")?).start();
    let mut signals = Signals::new([SIGHUP, SIGINT, SIGTERM])?;
    println!("{}", cluster.bootstrap());
    signals.forever().next();
    Ok(())
}
