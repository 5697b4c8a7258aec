//! Three Tokio tasks send readings until Ctrl-C. The producer then delivers what it has accepted, or says what it
//! could not.
//!
//! `cargo run --example tokio [HOST:PORT]`. Without an address it starts a test cluster in this process.

use std::time::Duration;

use batchling_std::{Error, Producer, Record, Topic};
use batchling_testkit::Cluster;
use tokio::task::JoinSet;

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    match std::env::args().nth(1) {
        Some(address) => serve(&address).await,
        None => serve(&Cluster::new(3).with_topic("readings", 6).listen()?.bootstrap()).await,
    }
}

async fn serve(address: &str) -> anyhow::Result<()> {
    let producer = Producer::connect(address)?;
    let mut sensors = JoinSet::new();
    for name in ["kitchen", "cellar", "attic"] {
        sensors.spawn(sensor(name, producer.topic("readings")?));
    }
    println!("Sending to {address} until Ctrl-C");
    tokio::select! {
        signal = tokio::signal::ctrl_c() => signal?,
        () = report_trouble(&producer) => {}
    }

    // Closing refuses further sends, which ends the tasks. After it, dropping the producer has nothing to block for.
    let closed = producer.close_async(Duration::from_secs(10)).await;
    let accepted = sensors.join_all().await.into_iter().sum::<Result<u64, Error>>()?;
    closed?;
    println!("All {accepted} readings were delivered");
    Ok(())
}

/// Sends do not wait for the broker, so it takes a flush to hear of a refusal.
async fn report_trouble(producer: &Producer) {
    loop {
        tokio::time::sleep(Duration::from_secs(5)).await;
        match producer.flush_async(Duration::from_secs(10)).await {
            Ok(()) => {}
            Err(Error::Kept(trouble)) => eprintln!("Readings are kept until this is mended: {trouble}"),
            Err(error) => eprintln!("{error}"),
        }
    }
}

/// Sends until the producer closes, and gives how many readings it accepted.
async fn sensor(name: &'static str, readings: Topic) -> Result<u64, Error> {
    let mut ticks = tokio::time::interval(Duration::from_millis(100));
    let mut accepted: u64 = 0;
    loop {
        ticks.tick().await;
        match readings.send_async(Record::new(&accepted.to_string()).key(name)).await {
            Ok(()) => accepted += 1,
            Err(Error::Closed) => return Ok(accepted),
            Err(error) => return Err(error),
        }
    }
}
