//! A batching worker on batchling. tests/kafka/tests/consumer/rebalances.rs describes the program.

use std::fs::{File, OpenOptions};
use std::io::{self, Write};
use std::time::Duration;
use std::{env, thread};

use batchling_kafka::PATIENCE;
use batchling_std::Properties;
use batchling_std::consumer::{Consumer, Subscription};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

fn main() -> Result<()> {
    let arguments = Vec::from_iter(env::args().skip(1));
    let [name, store, brokers, topic, settings @ ..] = &arguments[..] else { panic!("too few arguments") };
    let store = OpenOptions::new().append(true).open(store)?;
    let mut properties = Properties::new();
    properties.load_text(&settings.join("\n"))?.set("bootstrap.servers", brokers)?;
    while io::stdin().lines().next().is_some() {
        let mut consumer = Consumer::new(&properties.builder()?.connect()?, Subscription::new(topic).group(topic))?;
        let stopper = consumer.stopper();
        thread::spawn(move || {
            io::stdin().lines().next();
            stopper.stop();
        });
        work(&mut consumer, name, &store)?;
        println!("left");
    }
    Ok(())
}

fn work(consumer: &mut Consumer, name: &str, mut store: &File) -> Result<()> {
    while let Some(batch) = consumer.next_batch(500, Duration::from_millis(300))? {
        let rows = String::from_iter(batch.iter().map(|it| format!("{name} {} {}\n", it.partition(), it.offset())));
        thread::sleep(Duration::from_millis(200));
        store.write_all(rows.as_bytes())?;
    }
    Ok(consumer.close(PATIENCE)?)
}
