//! `-s` and `-r`, with a registry of the tests' own.

mod access;
mod avro;
mod json_schema;
mod pack;
mod server;

use std::time::Duration;

use batchling_std::{Producer, Record};

use self::server::Server;
use crate::harness::{Call, Site};

fn framed(id: u32, body: impl AsRef<[u8]>) -> Vec<u8> {
    [&[0][..], &id.to_be_bytes(), body.as_ref()].concat()
}

fn append<'a>(site: &Site, records: impl IntoIterator<Item = Record<'a>>) {
    let producer = Producer::connect(site.listener.bootstrap()).unwrap();
    records.into_iter().for_each(|record| producer.topic("t").unwrap().send(record).unwrap());
    producer.close(Duration::from_secs(120)).unwrap();
}

fn values(site: &Site) -> Vec<Vec<u8>> {
    site.cluster.records("t").into_iter().map(|record| record.value.unwrap()).collect()
}

fn consume(site: &Site, flags: &str) -> Call {
    site.batchling(&format!("consume -b BROKERS -t t -e {flags}"))
}
