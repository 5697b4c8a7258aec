//! The `requester` example without its replies, which its size is measured against.
#![no_std]
#![no_main]

use batchling::stacks::{EmbassyNet, EmbassyTime};
use batchling::{Config, Error, Memory, Record, Topic};
use defmt::{info, unwrap, warn};
use embassy_executor::Spawner;
use static_cell::ConstStaticCell;

static MEMORY: ConstStaticCell<Memory!(pages: 8, partitions: 8)> = ConstStaticCell::new(Memory::new());
static SOCKET_BUFFERS: ConstStaticCell<[[u8; 1024]; 2]> = ConstStaticCell::new([[0; _]; _]);
static TOPIC_NAME: ConstStaticCell<[u8; 64]> = ConstStaticCell::new([0; _]);

#[embassy_executor::main(executor = "board::Executor", entry = "cortex_m_rt::entry")]
async fn main(spawner: Spawner) {
    let stack = board::start(spawner);
    let (producer, mut runner) = unwrap!(batchling::new(Config::new("kafka:9092"), MEMORY.take(), &EmbassyTime));
    let requests = unwrap!(str::from_utf8(board::host::stored(c"requests", TOPIC_NAME.take())).ok());
    spawner.spawn(unwrap!(tell(unwrap!(producer.topic(requests)))));

    let [receive, transmit] = SOCKET_BUFFERS.take();
    runner.run(EmbassyNet::new(stack, receive, transmit)).await;
}

#[embassy_executor::task]
async fn tell(requests: Topic) {
    for question in ["what time is it", "any new settings", "may I sleep"] {
        match async { requests.send_tracked(Record::new(question)).await?.await }.await {
            Ok(_) => info!("sent: {=str}", question),
            Err(Error::Kept(trouble)) => warn!("not sent yet: {}", trouble),
            Err(error) => warn!("not sent: {}", error),
        }
    }
}
