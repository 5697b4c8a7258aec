//! Delivers what another machine has stored in the board's flash.
#![no_std]
#![no_main]

use core::time::Duration;

use batchling::spool::Flash;
use batchling::stacks::{EmbassyNet, EmbassyTime};
use batchling::{Config, Memory, Producer, Settled};
use defmt::{println, unwrap};
use embassy_executor::Spawner;
use embassy_futures::join::join;
use static_cell::ConstStaticCell;

static MEMORY: ConstStaticCell<Memory!(pages: 16, partitions: 8, topics: 2)> = ConstStaticCell::new(Memory::new());

#[embassy_executor::main(executor = "board::Executor", entry = "cortex_m_rt::entry")]
async fn main(spawner: Spawner) {
    let stack = board::start(spawner);
    let config = Config::new("kafka:9092").on_outcome_static(&log_times);
    let (producer, mut runner) = unwrap!(batchling::new(config, MEMORY.take(), &EmbassyTime));
    let spool = unwrap!(runner.spool(Flash::new(board::Flash::take(), 0..u32::MAX)).await);
    spawner.spawn(unwrap!(report(producer)));
    join(runner.run(EmbassyNet::new(stack, &mut [0; 1024], &mut [0; 1024])), spool.run()).await;
}

fn log_times(settled: &Settled<'_>) {
    for time in settled.records().filter_map(|record| record.timestamp()) {
        println!("second={}", time.as_unix_millis() / 1000);
    }
}

#[embassy_executor::task]
async fn report(producer: Producer) {
    unwrap!(producer.flush(Duration::from_secs(300)).await);
    let status = unwrap!(producer.spool_status());
    println!("left={}", status.records);
    println!("damage={}", status.damage);
}
