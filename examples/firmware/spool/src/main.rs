//! The small example with a spool: its readings wait in flash, through any outage or reset, until Kafka has them.
#![no_std]
#![no_main]

use batchling::spool::Flash;
use batchling::stacks::{EmbassyNet, EmbassyTime};
use batchling::{Config, Memory, Record, Timestamp, Topic};
use board::{Sensor, interrupt};
use defmt::unwrap;
use embassy_executor::Spawner;
use embassy_futures::join::join;
use embassy_sync::once_lock::OnceLock;
use embassy_time::Timer;
use static_cell::ConstStaticCell;

/// A pool of 16 pages (4 KiB), and room for 8 partitions. The other sizes are trimmed from their defaults.
static MEMORY: ConstStaticCell<Memory!(pages: 16, partitions: 8, waits: 2, buffer: 128, name: 31)> =
    ConstStaticCell::new(Memory::new());
static SOCKET_BUFFERS: ConstStaticCell<[[u8; 1024]; 2]> = ConstStaticCell::new([[0; _]; _]);
static READINGS: OnceLock<Topic> = OnceLock::new();

#[embassy_executor::main(executor = "board::Executor", entry = "cortex_m_rt::entry")]
async fn main(spawner: Spawner) {
    let stack = board::start(spawner);
    let (producer, mut runner) = unwrap!(batchling::new(Config::new("kafka:9092"), MEMORY.take(), &EmbassyTime));
    let spool = unwrap!(runner.spool(Flash::new(board::Flash::take(), 0..256 * 1024)).await);
    unwrap!(producer.set_wall_clock(Timestamp::from_unix_millis(board::host::unix_millis())));

    let readings = READINGS.get_or_init(|| unwrap!(producer.topic("readings")));
    spawner.spawn(unwrap!(sample("temperature", readings)));
    spawner.spawn(unwrap!(sample("pressure", readings)));
    board::start_timer(100);

    let [receive, transmit] = SOCKET_BUFFERS.take();
    join(runner.run(EmbassyNet::new(stack, receive, transmit)), spool.run()).await;
}

#[embassy_executor::task(pool_size = 2)]
async fn sample(name: &'static str, readings: &'static Topic) {
    let sensor = Sensor::new();
    loop {
        // This waits for room in the pool, never for the broker.
        unwrap!(readings.send(Record::new(&sensor.take()).key(name)).await);
        Timer::after_millis(2).await;
    }
}

#[interrupt]
fn TIMER() {
    static PULSES: Sensor = Sensor::new();
    board::clear_timer();
    // An interrupt cannot wait, so a reading that finds the pool full stays in the sensor.
    if unwrap!(READINGS.try_get()).try_send(Record::new(&PULSES.peek()).key("pulses")).is_ok() {
        PULSES.take();
    }
}
