//! TLS and SASL against the test kit.

mod device_tls;
mod host_sasl;
mod host_tls;
mod login;
mod renewal;
mod tokens;

use std::time::Duration;

use batchling::{Capacity, Cause, Config, Error, Memory, Producer, Record, Sasl, TlsFailure};
use batchling_security::Flaw;
use batchling_std::sasl;
use batchling_testkit::{ApiKey, Cluster, Simulation};

const PATIENCE: Duration = Duration::from_secs(120);
const USER: &str = "sensor=7,hall";
const PASSWORD: &str = "pässword";
const TOKEN: &str = "header.claims.signature";
const MECHANISMS: [&str; 4] = ["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER"];

/// A firmware's sizes, with the smallest buffers that there can be.
const TINY: Capacity = Capacity { buffer: 128, ..Memory::<16, 8>::CAPACITY };

fn cluster(brokers: i32) -> Cluster {
    Cluster::new(brokers).with_topic("t", brokers)
}

fn sasl_cluster(brokers: i32) -> Cluster {
    let cluster = cluster(brokers);
    cluster.require_sasl(&MECHANISMS);
    cluster.set_password(USER, PASSWORD);
    cluster.set_tokens(&[TOKEN]);
    cluster
}

fn credentials(password: &'static str, token: &'static str) -> [Sasl; 4] {
    let bearer = Sasl::oauth_bearer(move |request| request.give(token));
    [sasl::plain(USER, password), sasl::scram_sha_256(USER, password), sasl::scram_sha_512(USER, password), bearer]
}

fn config(sasl: Sasl) -> Config {
    Config::new(Cluster::BOOTSTRAP).sasl(sasl)
}

/// Sends one record and waits for its outcome.
fn send(simulation: &Simulation, producer: &Producer) -> Result<(), Error> {
    let mut receipt = producer.topic("t")?.try_send_tracked(Record::new("value"))?;
    simulation.block_on(receipt.within(PATIENCE)).map(drop)
}

fn send_from_host(builder: batchling_std::Builder) -> Result<(), Error> {
    let producer = builder.flush_on_drop(Duration::ZERO).connect()?;
    producer.topic("t")?.send_tracked(Record::new("value"))?.wait_within(PATIENCE).map(drop)
}

fn count(cluster: &Cluster, api: ApiKey) -> usize {
    cluster.requests().iter().filter(|request| request.api == api).count()
}

/// The cause that a wait names when it times out.
#[track_caller]
fn last_cause(result: Result<(), Error>) -> Cause {
    match result {
        Err(Error::TimedOut(Some(trouble))) => trouble.cause(),
        other => panic!("{other:?} is no timeout with a cause"),
    }
}

/// The cause of the refusal that has ended a wait, if the record was not delivered.
#[track_caller]
fn kept(result: Result<(), Error>) -> Result<(), Cause> {
    match result {
        Ok(()) => Ok(()),
        Err(Error::Kept(trouble)) => Err(trouble.cause()),
        Err(other) => panic!("{other:?} is no refusal"),
    }
}

fn refusal(flaw: Flaw) -> Result<(), Cause> {
    Err(Cause::Tls(match flaw {
        Flaw::WrongCa => TlsFailure::UnknownIssuer,
        Flaw::WrongName => TlsFailure::WrongName,
        Flaw::Expired => TlsFailure::Expired,
        Flaw::SignedByLeaf => TlsFailure::BadCertificate,
    }))
}
