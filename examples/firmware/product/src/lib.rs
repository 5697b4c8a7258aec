//! A battery-powered meter that reports to Kafka over TLS, on any board.
//!
//! It takes readings in a task, and counts pulses in an interrupt. Its records wait in flash, through any outage or
//! reset. The radio is on only while it delivers them.
#![no_std]

mod counter;
pub mod schema;
mod series;

use core::convert::Infallible;
use core::ops::Range;
use core::time::Duration;

use batchling::spool::Flash;
use batchling::stacks::EmbassyTime;
use batchling::{Config, Error, Memory, Producer, Sasl, Settled, Timestamp, Transport};
use batchling_mbedtls::Tls;
use defmt::{error, info, warn};
use embassy_futures::select::select4;
use embassy_sync::once_lock::OnceLock;
use embassy_time::Timer;
use embedded_storage_async::nor_flash::NorFlash;
use static_cell::ConstStaticCell;

use counter::Counter;
use schema::{Pulse, Reading, Settings, Status};
use series::Series;

/// How long the radio may stay on for one delivery.
const WAKE_LIMIT: Duration = Duration::from_secs(120);
/// How long a reply or the flash may then hold up the sleep.
const SLEEP_LIMIT: Duration = Duration::from_secs(10);
/// The measured peak with RSA-2048 chains, and some to spare.
const TLS_HEAP_LEN: usize = if cfg!(feature = "input-4k") { 25 * 1024 } else { 37 * 1024 };

static MEMORY: ConstStaticCell<Memory<16, 6, 3, 3, 2, 1, 256, 95>> = ConstStaticCell::new(Memory::new());
static TLS_HEAP: ConstStaticCell<[u8; TLS_HEAP_LEN]> = ConstStaticCell::new([0; _]);

static PULSES: OnceLock<Series> = OnceLock::new();
static PULSE_TOTAL: Counter = Counter::new();
static DELIVERED: Counter = Counter::new();
static FAILED: Counter = Counter::new();

/// What the application needs from its hardware, beside the drivers of `embassy-time`, `defmt` and `critical-section`.
pub struct Board<T, F> {
    /// The device's [`Settings`], as the factory has written them to a page of flash.
    pub settings: &'static [u8],
    /// Plain TCP.
    pub transport: T,
    /// The flash for the spool.
    pub flash: F,
    /// The spool's part of that flash.
    pub spool: Range<u32>,
    /// Fills its argument from a true random number generator, and says whether it could.
    pub random: fn(&mut [u8]) -> bool,
    /// The time, once it is known.
    pub clock: fn() -> Option<Timestamp>,
    /// Reads the temperature, in hundredths of a degree Celsius.
    pub sensor: fn() -> i16,
    /// Turns the radio on or off.
    pub radio: fn(bool),
}

/// Why the application cannot run.
#[derive(defmt::Format)]
enum Fault {
    UnreadableSettings,
    NoRandomness,
    Tls(batchling_mbedtls::Error),
    Producer(Error),
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        Self::Producer(error)
    }
}

/// Runs the application. Call it once.
pub async fn run(board: Board<impl Transport, impl NorFlash>) -> ! {
    let Err(fault) = serve(board).await;
    // A real product would now wait for new settings.
    error!("stopped: {}", fault);
    core::future::pending().await
}

/// Counts one pulse of the meter. Call it from one interrupt.
pub fn on_pulse() {
    PULSE_TOTAL.add(1);
    if let Some(pulses) = PULSES.try_get() {
        // An interrupt cannot wait for room. If there is none, the next record's total includes this pulse.
        _ = pulses.try_send(|id| Pulse { id, total: PULSE_TOTAL.get() });
    }
}

async fn serve(board: Board<impl Transport, impl NorFlash>) -> Result<Infallible, Fault> {
    let Board { settings, transport, flash, spool, random, clock, sensor, radio } = board;
    let settings: Settings<'_> = postcard::from_bytes(settings).map_err(|_| Fault::UnreadableSettings)?;
    let mut tls = Tls::new(TLS_HEAP.take(), settings.cas, random, clock).map_err(Fault::Tls)?;
    if let Some((chain, key)) = settings.certificate {
        tls = tls.client_certificate(chain, key).map_err(Fault::Tls)?;
    }
    let (producer, mut runner) = batchling::new(config(&settings), MEMORY.take(), &EmbassyTime)?;
    let spool = runner.spool(Flash::new(flash, spool)).await?;

    let mut boot = [0; 4];
    random(&mut boot).then_some(()).ok_or(Fault::NoRandomness)?;
    let boot = u32::from_le_bytes(boot);
    info!("started: boot={}", boot);
    let series = |topic| producer.topic(topic).map(|topic| Series::new(topic, settings.device, boot));
    let (readings, pulses, status) = (series(schema::READINGS)?, series(schema::PULSES)?, series(schema::STATUS)?);
    let pulses = PULSES.get_or_init(|| pulses);

    let measure = async {
        loop {
            if let Err(error) = readings.send(|id| Reading { id, temperature: sensor() }).await {
                warn!("a reading is lost: {}", error);
            }
            Timer::after_millis(settings.reading_millis.into()).await;
        }
    };
    let report = async {
        loop {
            if let Some(Err(error)) = clock().map(|now| producer.set_wall_clock(now)) {
                warn!("the clock is wrong: {}", error);
            }
            let (delivered, failed, heap_peak) = (DELIVERED.get(), FAILED.get(), tls.heap_peak() as u32);
            // Waiting for room here would keep the radio off, and only the radio can empty a full spool.
            _ = status.try_send(|id| Status { id, delivered, failed, heap_peak });
            deliver(&producer, radio).await;

            let counts = [&readings, pulses, &status].map(|series| series.accepted.get());
            match producer.sync(SLEEP_LIMIT).await {
                Ok(()) => info!("asleep: heap_peak={} stored={}", tls.heap_peak(), counts),
                Err(error) => warn!("asleep, with records in RAM: {}", error),
            }
            Timer::after_millis(settings.sleep_millis.into()).await;
        }
    };
    select4(runner.run(tls.over(transport)), spool.run(), measure, report).await;
    Err(Error::Closed.into())
}

fn config(settings: &Settings<'static>) -> Config {
    let config = Config::battery(settings.brokers).client_id(settings.device).on_outcome_static(&count_outcomes);
    match settings.login {
        Some((user, password)) => config.sasl(Sasl::plain(user, password)),
        None => config,
    }
}

/// Has the radio on until all records so far are delivered, or it is clear that they cannot be.
async fn deliver(producer: &Producer, radio: fn(bool)) {
    radio(true);
    producer.resume();
    match producer.flush(WAKE_LIMIT).await {
        Ok(()) => info!("wake: delivered"),
        // Unless they have failed, the records stay in the spool for the next wake.
        Err(error) => warn!("wake: {}", error),
    }
    producer.suspend(SLEEP_LIMIT).await;
    radio(false);
}

fn count_outcomes(settled: &Settled<'_>) {
    let counter = if settled.outcome().into_result().is_ok() { &DELIVERED } else { &FAILED };
    counter.add(settled.count() as u32);
}
