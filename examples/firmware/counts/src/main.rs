//! Counts the instructions that a record takes, and the longest stretch with the lock held.
//!
//! Time stands still, so only full batches leave. The runner is polled whenever it has been woken.
#![no_std]
#![no_main]

mod serial;
mod stack;
mod stopwatch;
mod task;
#[cfg(feature = "alloc")]
mod with_alloc;
#[cfg(feature = "spool")]
mod with_spool;

use core::hint::black_box;
use core::pin::pin;
use core::sync::atomic::AtomicBool;
use core::task::Waker;

use batchling::{Config, Error, Instant, Memory, Platform, Producer, Record, Runner, Timestamp, Topic};
use defmt::{println, unwrap};
use static_cell::ConstStaticCell;
use task::Task;

const RECORDS: u32 = 2000;

/// With `alloc` it takes more RAM to keep track of a page, and the board has only 64 KiB.
const LARGE_PAGES: usize = if cfg!(feature = "alloc") { 96 } else { 128 };

static SMALL: ConstStaticCell<Memory!(pages: 16, partitions: 8)> = ConstStaticCell::new(Memory::new());
static LARGE: ConstStaticCell<Memory!(pages: LARGE_PAGES, partitions: 8)> = ConstStaticCell::new(Memory::new());

struct Standstill;

impl Platform for Standstill {
    fn now(&self) -> Instant {
        black_box(Instant::from_millis(1))
    }

    fn wake_at(&self, _: Instant, _: &Waker) {}
}

#[cortex_m_rt::entry]
fn main() -> ! {
    stopwatch::set_up(unwrap!(cortex_m::Peripherals::take()).SYST);
    stopwatch::start();
    cortex_m::asm::delay(50_000);
    stopwatch::stop();
    println!("calibration={}", stopwatch::take_total());

    let config = Config::new(unwrap!(str::from_utf8(stored_address()).ok()));
    measure(unwrap!(batchling::new(config.clone(), SMALL.take(), &Standstill)));
    measure(unwrap!(batchling::new(config, LARGE.take(), &Standstill)));
    println!("done");
    loop {
        cortex_m::asm::wfi();
    }
}

/// The address that the broker advertises, so that the one connection serves from start to end.
fn stored_address() -> &'static [u8] {
    static ADDRESS: ConstStaticCell<[u8; 32]> = ConstStaticCell::new([0; _]);
    board::host::stored(c"address", ADDRESS.take())
}

fn measure((producer, mut runner): (Producer, Runner)) {
    static WOKEN: [AtomicBool; 2] = [const { AtomicBool::new(false) }; _];
    #[cfg(feature = "spool")]
    let spool = pin!(with_spool::open(&mut runner));
    #[cfg(not(feature = "spool"))]
    let spool = pin!(core::future::pending::<()>());
    let runner = pin!(runner.run(serial::Serial::default()));
    let (mut runner, mut spool) = (Task::new(runner, &WOKEN[0]), Task::new(spool, &WOKEN[1]));
    unwrap!(producer.set_wall_clock(Timestamp::from_unix_millis(board::host::unix_millis())));
    let topic = unwrap!(producer.topic("readings"));
    stopwatch::take_longest_lock();

    // The pool fills up over all partitions, before there is any metadata and after.
    for _ in 0..8 {
        (0..).map_while(|key| send(&topic, key).ok()).for_each(drop);
        while runner.poll() | spool.poll() {}
    }

    let mut sending = 0;
    (runner.instructions, spool.instructions) = (0, 0);
    stopwatch::take_total();
    for _ in 0..RECORDS {
        unwrap!(send(&topic, 0));
        sending += stopwatch::take_total();
        while runner.poll() | spool.poll() {}
    }
    let longest_lock = stopwatch::take_longest_lock();
    println!("sending={}", sending.div_ceil(RECORDS));
    println!("running={}", runner.instructions.div_ceil(RECORDS));
    println!("storing={}", spool.instructions.div_ceil(RECORDS));
    println!("longest_lock={}", longest_lock);

    let send_stack = stack::used_by(&mut || {
        unwrap!(send(&topic, 0));
        #[cfg(feature = "alloc")]
        unwrap!(with_alloc::send_typed(&topic));
    });
    println!("send_stack={}", send_stack);
}

fn send(topic: &Topic, key: u8) -> Result<(), Error> {
    let key = [key; 10];
    let (key, value) = black_box((&key[..], &[b'v'; 100][..]));
    stopwatch::start();
    let result = topic.try_send(Record::new(value).key(key));
    stopwatch::stop();
    result
}
