//! Publishes to RabbitMQ: with confirms, with a message that comes back, and in a transaction.
//!
//! `cargo run --example rabbitmq [URL]`. Without a URL it starts a test broker in this process.

use std::time::Duration;

use batchling_std::Error;
use batchling_std::amqp::{Declaration, Header, Message, Publisher};
use batchling_testkit::amqp::Broker;

const PATIENCE: Duration = Duration::from_secs(15);

fn main() -> anyhow::Result<()> {
    match std::env::args().nth(1) {
        Some(url) => publish_readings(&url),
        None => {
            let broker = Broker::new().listen()?;
            println!("No URL given, so using a test broker at {}", broker.bootstrap());
            publish_readings(&format!("amqp://{}", broker.bootstrap()))
        }
    }
}

fn publish_readings(url: &str) -> anyhow::Result<()> {
    let publisher = Publisher::connect(url)?.within(PATIENCE);
    publisher.declare(Declaration::exchange("sensors", "topic"))?;
    publisher.declare(Declaration::queue("temperatures"))?;
    publisher.declare(Declaration::binding("temperatures", "sensors", "*.temperature"))?;

    let headers = [Header::new("unit", "celsius")];
    for (key, value) in [("kitchen.temperature", "21.5"), ("kitchen.humidity", "40")] {
        let mut receipt = publisher.publish_tracked("sensors", key, Message::new(value).headers(&headers))?;
        match receipt.wait_within(PATIENCE) {
            Ok(()) => println!("{key} = {value} is confirmed"),
            // Publishing it again would make a repeat.
            Err(Error::Kept(trouble)) => println!("{key} = {value} is kept, and will be tried again: {trouble}"),
            Err(error) => println!("{key} = {value} failed: {error}"),
        }
    }
    // No queue is bound for the humidity. A flush reports that failure too, so that the close will not.
    println!("The flush says: {:?}", publisher.flush(PATIENCE));

    let transaction = publisher.begin()?;
    transaction.publish("sensors", "cellar.temperature", Message::new("12.0"))?;
    transaction.publish("sensors", "attic.temperature", Message::new("27.3"))?;
    transaction.commit()?;
    println!("Two more readings are committed");
    Ok(publisher.close(PATIENCE)?)
}
