//! Writes pairs of records to two topics in transactions, on one socket and with no allocator. It aborts the second pair.
#![no_std]
#![no_main]

use core::time::Duration;

use batchling::stacks::{EmbassyNet, EmbassyTime};
use batchling::{Config, Error, Memory, Producer, Record, Topic};
use defmt::{info, unwrap, warn};
use embassy_executor::Spawner;
use static_cell::ConstStaticCell;

const PATIENCE: Duration = Duration::from_secs(120);

static MEMORY: ConstStaticCell<Memory!(pages: 8, partitions: 4, topics: 2)> = ConstStaticCell::new(Memory::new());
static SOCKET_BUFFERS: ConstStaticCell<[[u8; 1024]; 2]> = ConstStaticCell::new([[0; _]; _]);
static TOPIC_NAMES: ConstStaticCell<[[u8; 64]; 2]> = ConstStaticCell::new([[0; _]; _]);

#[embassy_executor::main(executor = "board::Executor", entry = "cortex_m_rt::entry")]
async fn main(spawner: Spawner) {
    let stack = board::start(spawner);
    let [debits, credits] = TOPIC_NAMES.take();
    let debits: &'static str = unwrap!(str::from_utf8(board::host::stored(c"debits", debits)).ok());
    let credits = unwrap!(str::from_utf8(board::host::stored(c"credits", credits)).ok());
    let config = Config::new("kafka:9092").transactional_id(debits);
    let (producer, mut runner) = unwrap!(batchling::new(config, MEMORY.take(), &EmbassyTime));
    let topics = [debits, credits].map(|name| unwrap!(producer.topic(name)));
    spawner.spawn(unwrap!(work(producer, topics)));

    let [receive, transmit] = SOCKET_BUFFERS.take();
    runner.run(EmbassyNet::new(stack, receive, transmit)).await;
}

#[embassy_executor::task]
async fn work(producer: Producer, topics: [Topic; 2]) {
    for (amount, commits) in [("10", true), ("20", false), ("30", true)] {
        match transfer(&producer, &topics, amount, commits).await {
            Ok(()) => info!("ended: {=str}", amount),
            Err(error) => warn!("failed: {}", error),
        }
    }
}

async fn transfer(producer: &Producer, topics: &[Topic; 2], amount: &str, commits: bool) -> Result<(), Error> {
    let transaction = producer.begin(PATIENCE).await?;
    for topic in topics {
        transaction.send(topic, Record::new(amount).key(amount)).await?;
    }
    if commits { transaction.commit(PATIENCE).await } else { producer.flush(PATIENCE).await }
}
