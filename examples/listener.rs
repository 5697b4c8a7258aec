//! Prints each value of a topic from its start, and fails those that begin with `bad`. Each of those is tried ten times
//! and then goes to `TOPIC-dlt`, while the other partitions keep flowing.
//!
//! `cargo run --example listener [HOST:PORT TOPIC [GROUP]]`. With a group it carries on where the group left off.
//! Without an address it reads a few records from a test cluster in this process.

use batchling_std::Error;
use batchling_std::consumer::{HandlerError, Listener, Received, Subscription};
use batchling_testkit::{Cluster, Foreign};

fn main() -> anyhow::Result<()> {
    match &Vec::from_iter(std::env::args().skip(1))[..] {
        [] => demonstrate(),
        [address, topic] => listen(address, Subscription::new(topic)),
        [address, topic, group] => listen(address, Subscription::new(topic).group(group)),
        _ => anyhow::bail!("usage: listener [HOST:PORT TOPIC [GROUP]]"),
    }
}

fn listen(address: &str, subscription: Subscription) -> anyhow::Result<()> {
    let mut listener = Listener::connect(address, subscription)?;
    // Nothing is lost by an error: the listener holds its place, and carries on when it is run again.
    while let Err(error) = listener.run(handle) {
        anyhow::ensure!(!matches!(error, Error::Unavailable(_)), error);
        eprintln!("{error}");
    }
    Ok(())
}

fn handle(record: Received<'_>) -> Result<(), HandlerError> {
    let value = String::from_utf8_lossy(record.value().unwrap_or_default());
    println!("{value}");
    if value.starts_with("bad") { Err(HandlerError::retry("the value is bad")) } else { Ok(()) }
}

fn demonstrate() -> anyhow::Result<()> {
    let cluster = Cluster::new(1).with_topic("orders", 2).with_topic("orders-dlt", 2);
    cluster.append("orders", 0, Foreign::of(["apples", "bad eggs", "cheese"]));
    cluster.append("orders", 1, Foreign::of(["dates"]));
    let ports = cluster.listen()?;
    println!("No address given, so using a test cluster at {}", ports.bootstrap());
    listen(&ports.bootstrap(), Subscription::new("orders").stop_at_end())?;
    println!("Dead letters: {:?}", cluster.values("orders-dlt"));
    Ok(())
}
