//! Publishes readings straight to RabbitMQ, with no allocator, and ends with a transaction.
#![no_std]
#![no_main]

use core::time::Duration;

use batchling::Error;
use batchling::amqp::{self, Config, Declaration, Memory, Message, Publisher};
use batchling::stacks::{EmbassyNet, EmbassyTime};
use board::Sensor;
use defmt::{info, unwrap, warn};
use embassy_executor::Spawner;
use static_cell::ConstStaticCell;

const QUEUE: &str = "device";
const READINGS: u32 = 1000;

/// A pool of 16 pages (4 KiB).
static MEMORY: ConstStaticCell<Memory!(pages: 16)> = ConstStaticCell::new(Memory::new());
static SOCKET_BUFFERS: ConstStaticCell<[[u8; 1024]; 2]> = ConstStaticCell::new([[0; _]; _]);

#[embassy_executor::main(executor = "board::Executor", entry = "cortex_m_rt::entry")]
async fn main(spawner: Spawner) {
    let stack = board::start(spawner);
    let (publisher, mut runner) = unwrap!(amqp::new(Config::new("rabbit"), MEMORY.take(), &EmbassyTime));
    spawner.spawn(unwrap!(application(publisher)));

    let [receive, transmit] = SOCKET_BUFFERS.take();
    runner.run(EmbassyNet::new(stack, receive, transmit)).await;
}

#[embassy_executor::task]
async fn application(publisher: Publisher) {
    unwrap!(report(&publisher).await);
    info!("confirmed={}", READINGS);
}

async fn report(publisher: &Publisher) -> Result<(), Error> {
    match publisher.declare(Declaration::queue(QUEUE)).await {
        // The login is refused for now. The declaration stays queued, ahead of the readings.
        Err(Error::Kept(trouble)) => warn!("still trying: {}", trouble),
        result => result?,
    }
    let sensor = Sensor::new();
    for _ in 0..READINGS {
        // This waits for room in the pool, never for the broker.
        publisher.publish("", QUEUE, Message::new(&sensor.take())).await?;
    }
    loop {
        match publisher.flush(Duration::from_secs(600)).await {
            // The readings are kept and tried again, so a late permission loses none.
            Err(Error::Kept(trouble)) => warn!("still trying: {}", trouble),
            result => break result?,
        }
    }

    // A message may be larger than every buffer but the pool.
    let transaction = publisher.begin().await?;
    transaction.publish("", QUEUE, Message::new(&[b'x'; 2000])).await?;
    transaction.publish("", QUEUE, Message::new("closing")).await?;
    transaction.commit().await
}
