//! Sends readings to Kafka from a bare loop, with no executor and no `unsafe`. It sleeps whenever it has no work.
#![no_std]
#![no_main]
#![forbid(unsafe_code)]

use core::pin::pin;
use core::time::Duration;

use batchling::stacks::Uptime;
use batchling::{Config, Memory, Record, Timestamp};
use defmt::unwrap;
use modem_board::{self as board, Modem};
use static_cell::ConstStaticCell;

const READING_MILLIS: u64 = 10;

static MEMORY: ConstStaticCell<Memory!(pages: 16, partitions: 4, buffer: 256)> = ConstStaticCell::new(Memory::new());
static UPTIME: Uptime = Uptime::new(board::millis);

#[board::entry]
fn main() -> ! {
    // The modem's interrupt asks for a poll.
    let modem = Modem::new(board::start(Uptime::wake));
    let config = Config::new("kafka:9092").linger(Duration::from_millis(100));
    let (producer, mut runner) = unwrap!(batchling::new(config, MEMORY.take(), &UPTIME));
    unwrap!(producer.set_wall_clock(Timestamp::from_unix_millis(board::host::unix_millis())));
    let readings = unwrap!(producer.topic(board::topic(&mut [0; 64])));

    let mut running = pin!(runner.run(modem));
    let (mut count, mut next_reading) = (0_u32, 0);
    loop {
        let now = board::millis();
        if now >= next_reading {
            // A loop cannot wait for room, so a reading that finds the pool full is tried again.
            count += u32::from(readings.try_send(Record::new(&count.to_be_bytes()).key("temperature")).is_ok());
            next_reading = now + READING_MILLIS;
        }
        if now >= UPTIME.next_poll().as_millis() {
            // The runner ends only after a `close`.
            _ = UPTIME.poll(running.as_mut());
        }
        // With interrupts masked, none can slip in between the question and the sleep.
        critical_section::with(|section| board::sleep_until(section, next_reading.min(UPTIME.next_poll().as_millis())));
    }
}
