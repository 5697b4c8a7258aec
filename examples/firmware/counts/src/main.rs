//! Counts the instructions that a record takes, and the longest stretch with the lock held.
//!
//! Time stands still, so only full batches leave. The runner is polled whenever it has been woken.
#![no_std]
#![no_main]

mod serial;
mod stack;
mod stopwatch;
#[cfg(feature = "alloc")]
mod with_alloc;

use core::hint::black_box;
use core::pin::{Pin, pin};
use core::sync::atomic::{AtomicBool, Ordering::Relaxed};
use core::task::{Context, RawWaker, RawWakerVTable, Waker};

use batchling::{Config, Error, Instant, Memory, Platform, Producer, Record, Runner, Timestamp, Topic};
use defmt::{println, unwrap};
use static_cell::ConstStaticCell;

const RECORDS: u32 = 2000;

/// With `alloc` it takes more RAM to keep track of a page, and the board has only 64 KiB.
const LARGE_PAGES: usize = if cfg!(feature = "alloc") { 96 } else { 128 };

static SMALL: ConstStaticCell<Memory<16, 8>> = ConstStaticCell::new(Memory::new());
static LARGE: ConstStaticCell<Memory<LARGE_PAGES, 8>> = ConstStaticCell::new(Memory::new());

static WOKEN: AtomicBool = AtomicBool::new(true);
static WAKER: RawWakerVTable = RawWakerVTable::new(|_| raw_waker(), wake, wake, |_| {});

fn raw_waker() -> RawWaker {
    RawWaker::new(core::ptr::null(), &WAKER)
}

fn wake(_: *const ()) {
    WOKEN.store(true, Relaxed);
}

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
    let mut runner = pin!(runner.run(serial::Serial::default()));
    unwrap!(producer.set_wall_clock(Timestamp::from_unix_millis(board::host::unix_millis())));
    let topic = unwrap!(producer.topic("readings"));
    WOKEN.store(true, Relaxed);
    stopwatch::take_longest_lock();

    // The pool fills up over all partitions, before there is any metadata and after.
    for _ in 0..8 {
        (0..).map_while(|key| send(&topic, key).ok()).for_each(drop);
        run(runner.as_mut());
    }

    let (mut sending, mut running) = (0, 0);
    stopwatch::take_total();
    for _ in 0..RECORDS {
        unwrap!(send(&topic, 0));
        sending += stopwatch::take_total();
        run(runner.as_mut());
        running += stopwatch::take_total();
    }
    let longest_lock = stopwatch::take_longest_lock();
    println!("sending={}", sending.div_ceil(RECORDS));
    println!("running={}", running.div_ceil(RECORDS));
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

fn run(mut runner: Pin<&mut impl Future>) {
    // SAFETY: none of the waker's functions looks at its data.
    let waker = unsafe { Waker::from_raw(raw_waker()) };
    while WOKEN.swap(false, Relaxed) {
        stopwatch::start();
        _ = runner.as_mut().poll(&mut Context::from_waker(&waker));
        stopwatch::stop();
    }
}
