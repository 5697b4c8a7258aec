//! Sends a few records, and shows where they landed.
//!
//! `cargo run -p quickstart [HOST:PORT [TOPIC]]`. Without an address it starts a test cluster in this process.

use std::time::{Duration, Instant};

use batchling_std::{Delivery, Error, Producer, Receipt, Record};
use batchling_testkit::Cluster;

const PATIENCE: Duration = Duration::from_secs(15);

fn main() -> anyhow::Result<()> {
    let mut arguments = std::env::args().skip(1);
    match arguments.next() {
        Some(address) => send_readings(&address, arguments.next().as_deref().unwrap_or("readings")),
        None => {
            let cluster = Cluster::new(3).with_topic("readings", 6).listen()?;
            println!("No address given, so using a test cluster at {}", cluster.bootstrap());
            send_readings(&cluster.bootstrap(), "readings")
        }
    }
}

fn send_readings(address: &str, topic: &str) -> anyhow::Result<()> {
    let producer = Producer::connect(address)?;
    let readings = producer.topic(topic)?;
    println!("{topic} has {} partitions", readings.partitions(PATIENCE)?);

    for (sensor, celsius) in [("kitchen", "21.5"), ("cellar", "12.0"), ("attic", "27.3"), ("kitchen", "21.7")] {
        let delivery = wait_for(readings.send_tracked(Record::new(celsius).key(sensor))?)?;
        let offset = delivery.offset.unwrap_or_default();
        println!("{sensor} = {celsius} landed in partition {} at offset {offset}", delivery.partition);
    }
    Ok(producer.close(PATIENCE)?)
}

/// A refusal, such as a missing permission, ends a wait but keeps the record. It arrives if the cause is mended in time.
fn wait_for(mut receipt: Receipt) -> Result<Delivery, Error> {
    let deadline = Instant::now() + PATIENCE;
    loop {
        match receipt.wait_within(deadline.saturating_duration_since(Instant::now())) {
            Err(Error::Kept(trouble)) => eprintln!("Still trying: {trouble}"),
            result => return result,
        }
    }
}
