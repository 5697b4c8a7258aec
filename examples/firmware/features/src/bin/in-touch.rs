//! Sends readings on one socket, and stays in touch with a service in the way that the host says.
#![no_std]
#![no_main]

use core::ffi::CStr;
use core::time::Duration;

use batchling::consumer::{Consumer, ConsumerMemory, Replies, Requester, RequesterMemory, Subscription};
use batchling::stacks::{EmbassyNet, EmbassyTime};
use batchling::{Config, Memory, Record, Timestamp, Topic};
use board::{Sensor, host};
use defmt::{info, unwrap};
use embassy_executor::Spawner;
use embassy_time::{Ticker, Timer};
use static_cell::ConstStaticCell;

static MEMORY: ConstStaticCell<Memory!(pages: 16, partitions: 8, topics: 3)> = ConstStaticCell::new(Memory::new());
static CONSUMER: ConstStaticCell<ConsumerMemory!(bytes: 512)> = ConstStaticCell::new(ConsumerMemory::new());
static REQUESTER: ConstStaticCell<RequesterMemory> = ConstStaticCell::new(RequesterMemory::new());
static NAMES: ConstStaticCell<[[u8; 64]; 3]> = ConstStaticCell::new([[0; _]; _]);

#[embassy_executor::main(executor = "board::Executor", entry = "cortex_m_rt::entry")]
async fn main(spawner: Spawner) {
    let stack = board::start(spawner);
    let [readings, requests, inbox] = NAMES.take();
    let [readings, requests, inbox] = [(c"readings", readings), (c"requests", requests), (c"inbox", inbox)]
        .map(|(name, buffer)| unwrap!(str::from_utf8(host::stored(name, buffer)).ok()));
    let period = number(c"period");
    let config = Config::battery("kafka:9092").linger(Duration::ZERO).command_latency(Duration::from_millis(period));
    let (producer, mut runner) = unwrap!(batchling::new(config, MEMORY.take(), &EmbassyTime));
    unwrap!(producer.set_wall_clock(Timestamp::from_unix_millis(host::unix_millis())));
    spawner.spawn(unwrap!(report(unwrap!(producer.topic(readings)))));

    let partition = number(c"inbox-partition") as u32;
    let mut _commands = None;
    match host::stored(c"way", &mut [0; 16]) {
        b"commands" => {
            _commands =
                Some(unwrap!(Consumer::new(&producer, Subscription::new(inbox).partition(partition), CONSUMER.take())));
        }
        b"requests" => {
            let replies = Replies::on(inbox).partition(partition).timeout(Duration::from_secs(60));
            let service = unwrap!(Requester::new(&unwrap!(producer.topic(requests)), replies, REQUESTER.take()));
            spawner.spawn(unwrap!(ask(service, period)));
        }
        _ => {}
    }
    runner.run(EmbassyNet::new(stack, &mut [0; 1024], &mut [0; 1024])).await;
}

fn number(name: &CStr) -> u64 {
    u64::from_le_bytes(unwrap!(host::stored(name, &mut [0; 9]).try_into().ok()))
}

#[embassy_executor::task]
async fn report(readings: Topic) {
    let (sensor, partition) = (Sensor::new(), number(c"readings-partition") as u32);
    let mut ticker = Ticker::every(embassy_time::Duration::from_millis(number(c"interval")));
    for count in 0u32.. {
        unwrap!(readings.send(Record::new(&sensor.take()).partition(partition)).await);
        ticker.next().await;
        info!("readings={=u32} ", count + 1);
    }
}

#[embassy_executor::task]
async fn ask(service: Requester, period: u64) {
    let partition = number(c"requests-partition") as u32;
    loop {
        let next = Timer::after_millis(period);
        unwrap!(service.request(Record::new("any news").partition(partition), None).await);
        next.await;
    }
}
