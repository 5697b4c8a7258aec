//! A data logger that the host resets again and again. It logs what it has synced, and what may have been repeated.
//!
//! Readings are numbered. Those of the *backlog* are a minute apart, and are taken as fast as the flash allows.
#![no_std]
#![no_main]

use core::ffi::CStr;
use core::time::Duration;

use batchling::spool::Flash;
use batchling::stacks::{EmbassyNet, EmbassyTime};
use batchling::{Config, Memory, Record, Settled, Timestamp, Topic};
use board::{PowerCut, host};
use defmt::{println, unwrap};
use embassy_executor::Spawner;
use embassy_futures::join::join;
use embassy_time::Timer;
use static_cell::ConstStaticCell;

const PATIENCE: Duration = Duration::from_secs(300);
const SENSORS: [&str; 3] = ["pressure", "pulses", "temperature"];
const READINGS_PER_SYNC: u32 = 10;

/// The small example's memory.
static MEMORY: ConstStaticCell<Memory!(pages: 16, partitions: 8, waits: 2, buffer: 128, name: 31)> =
    ConstStaticCell::new(Memory::new());

#[embassy_executor::main(executor = "board::Executor", entry = "cortex_m_rt::entry")]
async fn main(spawner: Spawner) {
    let stack = board::start(spawner);
    // A first connection that finds no network would cost each boot a second.
    stack.wait_config_up().await;
    let config = Config::new("kafka:9092").on_outcome_static(&log_outcome);
    let (producer, mut runner) = unwrap!(batchling::new(config, MEMORY.take(), &EmbassyTime));
    let mut flash = board::Flash::take();
    match host::stored(c"cut", &mut [0; 8]) {
        b"write" => flash.cut_power(PowerCut::InWrite(setting(c"writes"))),
        b"erase" => flash.cut_power(PowerCut::InErase),
        _ => {}
    }
    let spool = unwrap!(runner.spool(Flash::new(flash, 0..u32::MAX)).await);
    unwrap!(producer.set_wall_clock(Timestamp::from_unix_millis(host::unix_millis())));
    let topic = producer.topic(unwrap!(str::from_utf8(host::stored(c"topic", &mut [0; 32])).ok()));
    spawner.spawn(unwrap!(take_readings(unwrap!(topic))));
    join(runner.run(EmbassyNet::new(stack, &mut [0; 1024], &mut [0; 1024])), spool.run()).await;
}

#[embassy_executor::task]
async fn take_readings(readings: Topic) {
    let [boot, first, end, backlog, first_minute] = [c"boot", c"first", c"end", c"backlog", c"minute"].map(setting);
    let producer = readings.producer();
    for number in first..end {
        let value = [boot, number].map(u32::to_be_bytes);
        let mut record = Record::new(value.as_flattened()).key(SENSORS[number as usize % SENSORS.len()]);
        if number < backlog {
            record = record.timestamp(Timestamp::from_unix_millis(u64::from(first_minute + number) * 60_000));
        } else {
            Timer::after_millis(20).await;
        }
        unwrap!(readings.send(record).await);
        if (number + 1).is_multiple_of(READINGS_PER_SYNC) {
            unwrap!(producer.sync(PATIENCE).await);
            let status = unwrap!(producer.spool_status());
            defmt::assert!(status.damage == 0 && status.lost == 0, "a reset was taken for damage: {}", status);
            println!("synced {}", number + 1);
        }
    }
    unwrap!(producer.flush(PATIENCE).await);
    println!("drained: {}", unwrap!(producer.spool_status()));
}

fn log_outcome(settled: &Settled<'_>) {
    if unwrap!(settled.outcome().into_result()).may_repeat {
        for record in settled.records() {
            let mut value = [[0; 4]; 2];
            unwrap!(unwrap!(record.value()).copy_to(value.as_flattened_mut()));
            let [boot, number] = value.map(u32::from_be_bytes);
            println!("may_repeat {} {}", boot, number);
        }
    }
    println!("delivered {}", settled.count());
}

fn setting(name: &CStr) -> u32 {
    unwrap!(str::from_utf8(host::stored(name, &mut [0; 16])).ok().and_then(|text| text.parse().ok()))
}
