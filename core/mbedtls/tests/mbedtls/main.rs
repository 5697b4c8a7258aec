//! Mbed TLS against rustls, in front of the test kit's cluster.

mod certificates;
mod resources;
mod streams;

use std::cell::Cell;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use batchling::{Cause, Config, Error, Memory, Producer, Record, Timestamp, TlsFailure, Transport};
use batchling_mbedtls::Tls;
use batchling_security::{ALL_VERSIONS, Authority, Identity, Secured};
use batchling_testkit::{Cluster, Server, Simulation};
use embassy_futures::select::{Either, select};

const PATIENCE: Duration = Duration::from_secs(120);
/// Pointers are twice as long here as on a device.
const HEAP_LEN: usize = 64 * 1024;

thread_local! {
    /// The device's clock stands near the start of this year, or is not set.
    static YEAR: Cell<Option<u64>> = const { Cell::new(Some(2030)) };
    /// How many more calls the device's random number generator answers.
    static RANDOM_CALLS: Cell<usize> = const { Cell::new(usize::MAX) };
}

fn clock() -> Option<Timestamp> {
    YEAR.get().map(|year| Timestamp::from_unix_secs((year - 1970) * 31_557_600))
}

fn random(bytes: &mut [u8]) -> bool {
    RANDOM_CALLS.replace(RANDOM_CALLS.get().saturating_sub(1)) > 0 && getrandom::getrandom(bytes).is_ok()
}

/// Only one `Tls` can exist at a time, so the tests take turns with one heap.
fn heap() -> MutexGuard<'static, [u8; HEAP_LEN]> {
    static HEAP: Mutex<[u8; HEAP_LEN]> = Mutex::new([0; _]);
    HEAP.lock().unwrap_or_else(PoisonError::into_inner)
}

fn trusting<'a>(heap: &'a mut [u8], ca: &'a Authority) -> Tls<'a> {
    Tls::new(heap, &ca.der, random, clock).unwrap()
}

fn cluster() -> Cluster {
    Cluster::new(1).with_topic("t", 1)
}

/// A broker for each version of TLS.
fn servers(cluster: &Cluster, identity: &Identity, clients: Option<&Authority>) -> Vec<Secured> {
    ALL_VERSIONS.iter().map(|version| Secured::new(cluster, version, identity, clients)).collect()
}

/// Runs `application` with a device's producer.
fn run<R>(
    simulation: &Simulation,
    config: Config,
    transport: impl Transport,
    application: impl AsyncFnOnce(Producer) -> R,
) -> R {
    let (producer, mut runner) = simulation.producer_and_runner(config, Memory::<64, 8>::CAPACITY);
    match simulation.block_on(select(runner.run(transport), application(producer))) {
        Either::First(()) => panic!("the runner has ended"),
        Either::Second(result) => result,
    }
}

/// Sends one record and waits for its outcome. A refusal and a timeout both give their cause.
async fn send(producer: Producer) -> Result<(), Cause> {
    let mut receipt = producer.topic("t").unwrap().try_send_tracked(Record::new("value")).unwrap();
    match receipt.within(PATIENCE).await {
        Ok(_) => Ok(()),
        Err(Error::Kept(trouble) | Error::TimedOut(Some(trouble))) => Err(trouble.cause()),
        Err(other) => panic!("{other:?} has no cause"),
    }
}

fn send_to(server: &(impl Server + Clone), tls: &Tls<'_>) -> Result<(), Cause> {
    let simulation = Simulation::new(server);
    run(&simulation, Config::battery(Cluster::BOOTSTRAP), tls.over(simulation.transport()), send)
}

/// Checks what comes of showing `identity`, in each version of TLS.
#[track_caller]
fn assert_outcome(tls: &Tls<'_>, identity: &Identity, expected: Result<(), TlsFailure>) {
    let cluster = cluster();
    for server in servers(&cluster, identity, None) {
        assert_eq!(send_to(&server, tls), expected.map_err(Cause::Tls));
    }
    assert_eq!(cluster.requests().is_empty(), expected.is_err());
}
