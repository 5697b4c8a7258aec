//! Sends readings to Kafka over TLS 1.3, with a SCRAM login.
#![no_std]
#![no_main]

extern crate alloc;

mod crypto;
mod heap;

use alloc::string::String;
use alloc::sync::Arc;
use core::ffi::CStr;
use core::time::Duration;

use batchling::stacks::{EmbassyNet, EmbassyTime, Rustls};
use batchling::{Config, Error, Memory, Producer, Record, Sasl, Timestamp};
use board::Sensor;
use defmt::{error, info, unwrap};
use embassy_executor::Spawner;
use rustls::pki_types::UnixTime;
use rustls::time_provider::TimeProvider;
use rustls::{ClientConfig, RootCertStore};
use static_cell::ConstStaticCell;

static MEMORY: ConstStaticCell<Memory<16, 8>> = ConstStaticCell::new(Memory::new());
static SOCKET_BUFFERS: ConstStaticCell<[[u8; 1024]; 2]> = ConstStaticCell::new([[0; _]; _]);
/// Enough for any record that a broker can send.
static TLS_BUFFER: ConstStaticCell<[u8; 17 * 1024]> = ConstStaticCell::new([0; _]);

#[embassy_executor::main(executor = "board::Executor", entry = "cortex_m_rt::entry")]
async fn main(spawner: Spawner) {
    heap::start();
    let stack = board::start(spawner);

    let sasl = Sasl::scram_sha_256(stored_text(c"user"), stored_text(c"password"), crypto::random);
    // A handshake takes seconds on a small chip.
    let config = Config::new("kafka:9092").sasl(sasl).connect_timeout(Duration::from_secs(60));
    let (producer, mut runner) = unwrap!(batchling::new(config, MEMORY.take(), &EmbassyTime));
    unwrap!(producer.set_wall_clock(Timestamp::from_unix_millis(board::host::unix_millis())));
    spawner.spawn(unwrap!(report(producer)));

    let [receive, transmit] = SOCKET_BUFFERS.take();
    let tcp = EmbassyNet::new(stack, receive, transmit);
    runner.run(Rustls::new(tcp, unwrap!(tls_config().ok()), TLS_BUFFER.take())).await;
}

fn tls_config() -> Result<Arc<ClientConfig>, rustls::Error> {
    let mut roots = RootCertStore::empty();
    roots.add(board::host::stored(c"ca.der", &mut [0; 2048]).into())?;
    let builder = ClientConfig::builder_with_details(Arc::new(crypto::provider()), Arc::new(WallClock));
    Ok(Arc::new(builder.with_safe_default_protocol_versions()?.with_root_certificates(roots).with_no_client_auth()))
}

#[embassy_executor::task]
async fn report(producer: Producer) {
    let (sensor, key) = (Sensor::new(), stored_text(c"key"));
    let send = async || -> Result<(), Error> {
        let readings = producer.topic("readings")?;
        // A send waits for room through a refusal, so one reading goes first, whose flush reports a wrong setting.
        for count in [1, 499] {
            for _ in 0..count {
                readings.send(Record::new(&sensor.take()).key(&key)).await?;
            }
            producer.flush(Duration::from_secs(240)).await?;
        }
        Ok(())
    };
    // A second round, on a new connection, as after a sleep.
    for _ in 0..2 {
        producer.resume();
        match send().await {
            Ok(()) => info!("finished: delivered, heap_peak={}", heap::peak()),
            // The readings stay in the pool, and go with those of the next round.
            Err(Error::Kept(trouble)) => error!("finished: kept, {}", trouble),
            Err(failure) => error!("finished: {}", failure),
        }
        producer.suspend(Duration::from_secs(10)).await;
    }
}

fn stored_text(name: &CStr) -> String {
    String::from_utf8_lossy(board::host::stored(name, &mut [0; 128])).into()
}

#[derive(Debug)]
struct WallClock;

impl TimeProvider for WallClock {
    /// A device gives `None` until its clock is set, and records wait meanwhile.
    fn current_time(&self) -> Option<UnixTime> {
        Some(UnixTime::since_unix_epoch(Duration::from_millis(board::host::unix_millis())))
    }
}
