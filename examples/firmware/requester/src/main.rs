//! Asks a service behind Kafka and logs its replies, on one socket and with no allocator.
#![no_std]
#![no_main]

use core::time::Duration;

use batchling::consumer::{Replies, Requester, RequesterMemory};
use batchling::stacks::{EmbassyNet, EmbassyTime};
use batchling::{Config, Memory, Record};
use defmt::{info, unwrap, warn};
use embassy_executor::Spawner;
use static_cell::ConstStaticCell;

/// A pool of 8 pages (2 KiB), and room for 8 partitions of the requests' topic. The reply topic takes no room here.
static MEMORY: ConstStaticCell<Memory!(pages: 8, partitions: 8)> = ConstStaticCell::new(Memory::new());
/// Room for one request at a time, whose reply takes up to 256 bytes.
static REQUESTER: ConstStaticCell<RequesterMemory> = ConstStaticCell::new(RequesterMemory::new());
static SOCKET_BUFFERS: ConstStaticCell<[[u8; 1024]; 2]> = ConstStaticCell::new([[0; _]; _]);
static TOPIC_NAMES: ConstStaticCell<[[u8; 64]; 2]> = ConstStaticCell::new([[0; _]; _]);

#[embassy_executor::main(executor = "board::Executor", entry = "cortex_m_rt::entry")]
async fn main(spawner: Spawner) {
    let stack = board::start(spawner);
    let (producer, mut runner) = unwrap!(batchling::new(Config::new("kafka:9092"), MEMORY.take(), &EmbassyTime));

    let [requests, replies] = TOPIC_NAMES.take();
    let requests = unwrap!(str::from_utf8(board::host::stored(c"requests", requests)).ok());
    let replies = unwrap!(str::from_utf8(board::host::stored(c"replies", replies)).ok());
    let replies = Replies::on(replies).timeout(Duration::from_secs(30));
    let service = unwrap!(Requester::new(&unwrap!(producer.topic(requests)), replies, REQUESTER.take()));
    spawner.spawn(unwrap!(ask(service)));

    let [receive, transmit] = SOCKET_BUFFERS.take();
    runner.run(EmbassyNet::new(stack, receive, transmit)).await;
}

#[embassy_executor::task]
async fn ask(service: Requester) {
    for question in ["what time is it", "any new settings", "may I sleep"] {
        match service.request(Record::new(question), None).await {
            Ok(reply) => info!("reply: {=str}", reply.value().and_then(|it| str::from_utf8(it).ok()).unwrap_or("?")),
            Err(error) => warn!("no reply: {}", error),
        }
    }
}
