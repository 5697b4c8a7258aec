//! An async listener in a Tokio task, which handles up to eight partitions at once until Ctrl-C.
//!
//! `cargo run --example listener_tokio [HOST:PORT TOPIC GROUP]`. Each value is an amount in cents. One that is no number
//! goes to `TOPIC-dlt`. Without an address it reads a few records from a test cluster in this process.

use std::time::Duration;

use anyhow::Context;
use batchling_std::consumer::{HandlerError, Listener, OwnedRecord, Retries, Subscription};
use batchling_std::{Error, Producer};
use batchling_testkit::{Cluster, Foreign};

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    match &Vec::from_iter(std::env::args().skip(1))[..] {
        [] => demonstrate().await,
        [address, topic, group] => serve(address, Subscription::new(topic).group(group)).await,
        _ => anyhow::bail!("usage: listener_tokio [HOST:PORT TOPIC GROUP]"),
    }
}

async fn serve(address: &str, subscription: Subscription) -> anyhow::Result<()> {
    let retries = Retries::new()
        .attempts(3)
        .on_dead_letter(|record, error| eprintln!("giving up on offset {}: {error}", record.offset()));
    let listener = Listener::new(&Producer::connect(address)?, subscription, retries)?;
    let (stopper, monitor) = (listener.stopper(), listener.monitor());
    tokio::spawn(async move {
        if tokio::signal::ctrl_c().await.is_ok() {
            stopper.stop();
        }
    });
    tokio::spawn(listen(listener)).await??;
    println!("Dead letters: {}", monitor.metrics().dead_letters);
    Ok(())
}

async fn listen(mut listener: Listener) -> Result<(), Error> {
    // Nothing is lost by an error: the listener holds its place, and carries on when it is run again.
    while let Err(error) = listener.run_on_tasks(8, bill).await {
        if matches!(error, Error::Unavailable(_)) {
            return Err(error);
        }
        eprintln!("{error}");
    }
    listener.close_async(Duration::from_secs(10)).await
}

async fn bill(order: OwnedRecord) -> Result<(), HandlerError> {
    let cents = parse(order.value().unwrap_or_default())?;
    tokio::time::sleep(Duration::from_millis(10)).await;
    println!("billed {cents} cents from partition {}", order.partition());
    Ok(())
}

fn parse(value: &[u8]) -> anyhow::Result<u64> {
    str::from_utf8(value)?.parse().context("the amount is no number")
}

async fn demonstrate() -> anyhow::Result<()> {
    let cluster = Cluster::new(1).with_topic("orders", 2).with_topic("orders-dlt", 2);
    cluster.append("orders", 0, Foreign::of(["250", "a few", "1999"]));
    cluster.append("orders", 1, Foreign::of(["75"]));
    let ports = cluster.listen()?;
    println!("No address given, so using a test cluster at {}", ports.bootstrap());
    serve(&ports.bootstrap(), Subscription::new("orders").group("billing").stop_at_end()).await
}
