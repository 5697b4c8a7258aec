//! Reads a topic to its end as a member of a group, on Tokio. A second run gets only what is new.
//!
//! `cargo run --example consume [HOST:PORT [TOPIC]]`. Without an address it starts a test cluster in this process.

use std::time::Duration;

use batchling_std::consumer::{Consumer, Subscription};
use batchling_testkit::{Cluster, Foreign};

const PATIENCE: Duration = Duration::from_secs(30);

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let mut arguments = std::env::args().skip(1);
    if let Some(address) = arguments.next() {
        return read(&address, arguments.next().unwrap_or("readings".into())).await;
    }
    let cluster = Cluster::new(3).with_topic("readings", 2);
    cluster.append("readings", 0, Foreign::of(["21.5", "21.7"]).key("kitchen"));
    cluster.append("readings", 1, Foreign::of(["12.0"]).key("cellar"));
    let ports = cluster.listen()?;
    println!("No address given, so using a test cluster at {}", ports.bootstrap());
    read(&ports.bootstrap(), "readings".into()).await
}

async fn read(address: &str, topic: String) -> anyhow::Result<()> {
    let mut consumer = Consumer::connect(address, Subscription::new(topic).group("example").stop_at_end())?;
    while let Some(record) = consumer.next_within_async(PATIENCE).await? {
        let [key, value] =
            [record.key(), record.value()].map(|bytes| String::from_utf8_lossy(bytes.unwrap_or_default()));
        println!("{key} = {value} from partition {} at offset {}", record.partition(), record.offset());
    }
    Ok(consumer.close_async(PATIENCE).await?)
}
