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
use batchling::{Config, Error, Memory, Producer, Profile, Settled, Timestamp, Transport};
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
/// How long the flash or a last reply may hold up a wake.
const STEP_LIMIT: Duration = Duration::from_secs(10);
/// The measured peak with RSA-2048 chains and a client key on P-256, and some to spare.
const TLS_HEAP_LEN: usize = if cfg!(feature = "input-4k") { 23 * 1024 } else { 35 * 1024 };

/// Each topic has one key, and so needs one partition. Hosted clusters have long names and passwords.
type ProducerMemory = Memory!(pages: 16, partitions: 3, topics: 3, waits: 2, buffer: 256, name: 95, profile: 224);

static MEMORY: ConstStaticCell<ProducerMemory> = ConstStaticCell::new(Memory::new());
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
    let config = Config::battery(Config::UNPROVISIONED).on_outcome_static(&count_outcomes);
    let (producer, mut runner) = batchling::new(config, MEMORY.take(), &EmbassyTime)?;
    // The same call moves a running producer to new brokers or a new password.
    producer.provision(profile(&settings))?;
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

            // A weak battery fails when the radio starts, so the records go to flash first.
            let counts = [&readings, pulses, &status].map(|series| series.accepted.get());
            match producer.sync(STEP_LIMIT).await {
                Ok(()) => info!("waking: stored={} heap_peak={}", counts, heap_peak),
                Err(error) => warn!("waking, with records in RAM: {}", error),
            }
            deliver(&producer, radio).await;
            Timer::after_millis(settings.sleep_millis.into()).await;
        }
    };
    select4(runner.run(tls.over(transport)), spool.run(), measure, report).await;
    Err(Error::Closed.into())
}

fn profile<'a>(settings: &Settings<'a>) -> Profile<'a> {
    let profile = Profile::new(settings.brokers).client_id(settings.device);
    match settings.login {
        Some((user, password)) => profile.sasl_plain(user, password),
        None => profile,
    }
}

/// Has the radio on until all records so far are delivered, or it is clear that they cannot be.
async fn deliver(producer: &Producer, radio: fn(bool)) {
    radio(true);
    producer.resume();
    let flushed = producer.flush(WAKE_LIMIT).await;
    producer.suspend(STEP_LIMIT).await;
    radio(false);
    match flushed {
        Ok(()) => info!("asleep: delivered"),
        // Unless they have failed, the records stay in the spool for the next wake.
        Err(error) => warn!("asleep: {}", error),
    }
}

fn count_outcomes(settled: &Settled<'_>) {
    let counter = if settled.outcome().into_result().is_ok() { &DELIVERED } else { &FAILED };
    counter.add(settled.count() as u32);
}
