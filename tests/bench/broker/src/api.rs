//! The four requests that a producer makes, in versions without tagged fields.

use std::collections::HashMap;
use std::net::SocketAddr;
use std::sync::Mutex;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

use anyhow::{Context, Result, bail, ensure};
use bytes::{Buf, BufMut};

use crate::log::Log;

/// Not Kafka's: the floor's bytes, which get no answer.
const FLOOR: i16 = -1;
const PRODUCE: i16 = 0;
const FETCH: i16 = 1;
const METADATA: i16 = 3;
const FIND_COORDINATOR: i16 = 10;
const API_VERSIONS: i16 = 18;
const INIT_PRODUCER_ID: i16 = 22;

/// Each request's latest version. The last two are never sent, but librdkafka and partitionline look for them.
const OFFERED: [(i16, i16); 6] =
    [(PRODUCE, 7), (METADATA, 5), (API_VERSIONS, 3), (INIT_PRODUCER_ID, 1), (FETCH, 10), (FIND_COORDINATOR, 1)];

const NODE_ID: i32 = 1;
const NO_ERROR: i16 = 0;
const UNSUPPORTED_VERSION: i16 = 35;
const NO_THROTTLE: i32 = 0;
const NULL_STRING: i16 = -1;
const NO_TAGS: u8 = 0;

pub struct Broker {
    address: SocketAddr,
    partitions: i32,
    producers: AtomicI64,
    topics: Mutex<HashMap<Vec<u8>, Vec<Log>>>,
}

impl Broker {
    pub fn new(address: SocketAddr, partitions: i32) -> Self {
        Self { address, partitions, producers: AtomicI64::new(0), topics: Mutex::default() }
    }

    /// The sum of one figure over all partitions.
    pub fn total(&self, figure: fn(&Log) -> i64) -> i64 {
        self.topics.lock().unwrap().values().flatten().map(figure).sum()
    }

    pub fn answer(&self, mut request: &[u8], reply: &mut Vec<u8>) -> Result<()> {
        let request = &mut request;
        let key = request.try_get_i16()?;
        if key == FLOOR {
            return Ok(());
        }
        let version = request.try_get_i16()?;
        reply.put_i32(0);
        reply.put_i32(request.try_get_i32()?);
        let _client_id = string(request)?;
        match (key, version) {
            (PRODUCE, 3..=7) => self.produce(version, request, reply)?,
            (METADATA, 4..=5) => self.metadata(version, request, reply)?,
            (API_VERSIONS, _) => api_versions(version, reply),
            (INIT_PRODUCER_ID, 0..=1) => {
                reply.put_i32(NO_THROTTLE);
                reply.put_i16(NO_ERROR);
                reply.put_i64(self.producers.fetch_add(1, Relaxed));
                reply.put_i16(0); // The epoch.
            }
            _ => bail!("version {version} of request {key}"),
        }
        let length = reply.len() as i32 - 4;
        reply[..4].copy_from_slice(&length.to_be_bytes());
        Ok(())
    }

    fn metadata(&self, version: i16, request: &mut &[u8], reply: &mut Vec<u8>) -> Result<()> {
        // A request for every topic gets the one that the benchmark sends to first.
        let names = match request.try_get_i32()? {
            -1 => vec![&b"bench-0"[..]],
            count => (0..count).map(|_| string(request)).collect::<Result<_>>()?,
        };
        reply.put_i32(NO_THROTTLE);
        reply.put_i32(1); // One broker.
        reply.put_i32(NODE_ID);
        put_string(reply, self.address.ip().to_string().as_bytes());
        reply.put_i32(self.address.port().into());
        reply.put_i16(NULL_STRING); // Its rack.
        put_string(reply, b"discarding-cluster");
        reply.put_i32(NODE_ID); // The controller.
        reply.put_i32(names.len() as i32);
        for name in names {
            reply.put_i16(NO_ERROR);
            put_string(reply, name);
            reply.put_u8(0); // Not internal.
            reply.put_i32(self.partitions);
            for partition in 0..self.partitions {
                reply.put_i16(NO_ERROR);
                // The leader, one replica and one replica in sync.
                [partition, NODE_ID, 1, NODE_ID, 1, NODE_ID].into_iter().for_each(|number| reply.put_i32(number));
                if version >= 5 {
                    reply.put_i32(0); // No replica is offline.
                }
            }
        }
        Ok(())
    }

    fn produce(&self, version: i16, request: &mut &[u8], reply: &mut Vec<u8>) -> Result<()> {
        let _transactional_id = string(request)?;
        let (acks, _timeout) = (request.try_get_i16()?, request.try_get_i32()?);
        ensure!(acks == -1, "acks={acks}, where every case has acks=all");
        let mut topics = self.topics.lock().unwrap();
        for _ in 0..echo(request, reply)? {
            let name = string(request)?;
            put_string(reply, name);
            let logs = topics.entry(name.into()).or_insert_with(|| vec![Log::default(); self.partitions as usize]);
            for _ in 0..echo(request, reply)? {
                let partition = echo(request, reply)?;
                let log = logs.get_mut(partition as usize).with_context(|| format!("partition {partition}"))?;
                let length = request.try_get_u32()? as usize;
                reply.put_i16(NO_ERROR);
                reply.put_i64(log.end_offset());
                log.append(request.split_off(..length).context("a batch that runs past its request")?)?;
                reply.put_i64(-1); // No append time.
                if version >= 5 {
                    reply.put_i64(0); // The log's first offset.
                }
            }
        }
        ensure!(request.is_empty(), "{} bytes after the last batch", request.len());
        reply.put_i32(NO_THROTTLE);
        Ok(())
    }
}

/// Version 3 has tagged fields, but some clients ask for no other. One that is too new is refused as in version 0.
fn api_versions(version: i16, reply: &mut Vec<u8>) {
    let is_tagged = version == 3;
    reply.put_i16(if version > 3 { UNSUPPORTED_VERSION } else { NO_ERROR });
    if is_tagged {
        reply.put_u8(OFFERED.len() as u8 + 1)
    } else {
        reply.put_i32(OFFERED.len() as i32)
    }
    for (key, latest) in OFFERED {
        [key, 0, latest].into_iter().for_each(|number| reply.put_i16(number));
        reply.extend(is_tagged.then_some(NO_TAGS));
    }
    if (1..=3).contains(&version) {
        reply.put_i32(NO_THROTTLE);
    }
    reply.extend(is_tagged.then_some(NO_TAGS));
}

/// Reads a number that the reply repeats.
fn echo(request: &mut &[u8], reply: &mut Vec<u8>) -> Result<i32> {
    let number = request.try_get_i32()?;
    reply.put_i32(number);
    Ok(number)
}

fn string<'a>(request: &mut &'a [u8]) -> Result<&'a [u8]> {
    let length = request.try_get_i16()?.max(0) as usize;
    request.split_off(..length).context("a string that runs past its request")
}

fn put_string(reply: &mut Vec<u8>, text: &[u8]) {
    reply.put_i16(text.len() as i16);
    reply.put_slice(text);
}
