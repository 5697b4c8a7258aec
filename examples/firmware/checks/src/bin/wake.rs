//! A battery device: each time the host says so it wakes, sends ten readings and turns its radio off.
#![no_std]
#![no_main]

use core::time::Duration;

use batchling::stacks::{EmbassyNet, EmbassyTime, EmbeddedNal};
use batchling::{Config, Error, Memory, Record, Timestamp, Topic};
use board::{Sensor, host};
use defmt::{info, unwrap, warn};
use embassy_executor::Spawner;
use embassy_net::dns::DnsSocket;
use embassy_net::tcp::client::{TcpClient, TcpClientState};
use embassy_time::Timer;
use static_cell::ConstStaticCell;

const PATIENCE: Duration = Duration::from_secs(300);

static MEMORY: ConstStaticCell<Memory!(pages: 16, partitions: 8)> = ConstStaticCell::new(Memory::new());

#[embassy_executor::main(executor = "board::Executor", entry = "cortex_m_rt::entry")]
async fn main(spawner: Spawner) {
    let stack = board::start(spawner);
    let (producer, mut runner) = unwrap!(batchling::new(Config::battery("kafka:9092"), MEMORY.take(), &EmbassyTime));
    unwrap!(producer.set_wall_clock(Timestamp::from_unix_millis(host::unix_millis())));
    let topic = producer.topic(unwrap!(str::from_utf8(host::stored(c"topic", &mut [0; 64])).ok()));
    spawner.spawn(unwrap!(report(unwrap!(topic))));

    if host::stored(c"transport", &mut [0; 32]) == b"embedded-nal-async" {
        let buffers = TcpClientState::<1, 1024, 1024>::new();
        runner.run(EmbeddedNal::new(TcpClient::new(stack, &buffers), DnsSocket::new(stack))).await;
    } else {
        runner.run(EmbassyNet::new(stack, &mut [0; 1024], &mut [0; 1024])).await;
    }
}

#[embassy_executor::task]
async fn report(readings: Topic) {
    let (producer, sensor) = (readings.producer(), Sensor::new());
    for wake in 1.. {
        producer.suspend(PATIENCE).await;
        for _ in 0..10 {
            unwrap!(readings.try_send(Record::new(&sensor.take())));
        }
        info!("asleep");
        while host::stored(c"wake", &mut [0; 2]) != [wake] {
            Timer::after_millis(50).await;
        }
        producer.resume();
        match producer.flush(PATIENCE).await {
            // The readings stay in the pool, and go with those of the next wake.
            Err(Error::Kept(trouble)) => warn!("refused: {}", trouble),
            flushed => unwrap!(flushed),
        }
    }
}
