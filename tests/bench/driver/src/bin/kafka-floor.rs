//! The floor for real Kafka: the least that an idempotent producer must do, in the way that gets most out of a broker.
//!
//! A broker handles one request of a connection at a time, so each partition has a connection. Batches are as large as
//! Kafka takes by default. The floor takes no lock, reads the clock once for a batch, and never retries.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};
use std::time::UNIX_EPOCH;

use anyhow::{Context, Result, bail, ensure};
use batchling_std::Record;
use batchling_std::partitioner::{Route, murmur2};
use crc_fast::{CrcAlgorithm::Crc32Iscsi, checksum};
use workload::{Driver, Item, Items, Job, drive};

const BATCH_BYTES: usize = 1_000_000;
/// The most that Kafka allows an idempotent producer.
const IN_FLIGHT: usize = 5;
const BATCH_HEADER_BYTES: usize = 61;
/// Where a batch's checksum is. It covers all that follows it.
const CRC: std::ops::Range<usize> = 17..21;

/// A broker takes any producer id that it has not seen. These lie beyond the ones that it gives out.
static NEXT_PRODUCER: AtomicI64 = AtomicI64::new(1 << 40);

fn main() -> Result<()> {
    drive::<Floor>()
}

struct Floor(&'static Job);

impl Driver for Floor {
    fn connect(job: &'static Job) -> Result<Self> {
        Ok(Self(job))
    }

    fn send(&self, items: &mut Items) -> Result<()> {
        let (job, producer) = (self.0, NEXT_PRODUCER.fetch_add(1, Relaxed));
        let open = |index| Partition::open(job, index as i32, producer);
        let mut partitions = (0..job.partitions).map(open).collect::<Result<Vec<_>>>()?;
        for item in items {
            let key = item.key.context("the floor needs keys")?;
            let Route::Hash(hash) = murmur2(&Record::null().key(key)) else { bail!("a key has no hash") };
            partitions[(hash % job.partitions as u32) as usize].append(key, item.value)?;
        }
        partitions.iter_mut().filter(|partition| partition.count > 0).try_for_each(Partition::send)?;
        partitions.iter_mut().try_for_each(|partition| partition.await_replies(0))
    }

    fn flush(&self) -> Result<()> {
        Ok(())
    }

    fn round_trip(&self, _: Item) -> Result<()> {
        bail!("the floor times no single record")
    }
}

struct Partition {
    socket: TcpStream,
    /// A Produce request, version 7, whose one batch starts at `batch_start`.
    request: Vec<u8>,
    batch_start: usize,
    /// Where a reply has its error code, after the reply's length.
    error_at: usize,
    producer: i64,
    sequence: i32,
    count: i32,
    in_flight: usize,
}

impl Partition {
    fn open(job: &Job, index: i32, producer: i64) -> Result<Self> {
        let (socket, topic) = (TcpStream::connect(&job.broker)?, job.topics[0].as_bytes());
        socket.set_nodelay(true)?;
        let (null, one) = ((-1_i16).to_be_bytes(), 1_i32.to_be_bytes());
        let mut request = [
            &[0; 4][..],               // The length.
            &[0, 0, 0, 7],             // The key and the version.
            &[0; 4],                   // The correlation id.
            &null,                     // The client id.
            &null,                     // The transactional id.
            &(-1_i16).to_be_bytes(),   // acks=all.
            &30_000_i32.to_be_bytes(), // The timeout.
            &one,
            &(topic.len() as i16).to_be_bytes(),
            topic,
            &one,
            &index.to_be_bytes(),
            &[0; 4], // The batch's length.
        ]
        .concat();
        let batch_start = request.len();
        request.resize(batch_start + BATCH_HEADER_BYTES, 0);
        request.reserve(BATCH_BYTES + job.value_bytes);
        let error_at = 18 + topic.len();
        Ok(Self { socket, request, batch_start, error_at, producer, sequence: 0, count: 0, in_flight: 0 })
    }

    fn append(&mut self, key: &[u8], value: &[u8]) -> Result<()> {
        let (out, offset) = (&mut self.request, self.count as usize);
        let varints: usize = [offset, key.len(), value.len()].map(varint_len).iter().sum();
        put_varint(out, 3 + varints + key.len() + value.len());
        out.extend_from_slice(&[0, 0]); // No attributes, and the batch's timestamp.
        put_varint(out, offset);
        for field in [key, value] {
            put_varint(out, field.len());
            out.extend_from_slice(field);
        }
        out.push(0); // No headers.
        self.count += 1;
        if out.len() >= BATCH_BYTES { self.send() } else { Ok(()) }
    }

    fn send(&mut self) -> Result<()> {
        self.await_replies(IN_FLIGHT - 1)?;
        let (length, now) = (self.request.len() as i32 - 4, (UNIX_EPOCH.elapsed()?.as_millis() as i64).to_be_bytes());
        let (head, batch) = self.request.split_at_mut(self.batch_start);
        head[..4].copy_from_slice(&length.to_be_bytes());
        head[self.batch_start - 4..].copy_from_slice(&(batch.len() as i32).to_be_bytes());
        let header = [
            &[0; 8][..], // The base offset.
            &(batch.len() as i32 - 12).to_be_bytes(),
            &(-1_i32).to_be_bytes(), // The leader epoch.
            &[2],                    // The format.
            &[0; 6],                 // The checksum and the attributes.
            &(self.count - 1).to_be_bytes(),
            &now,
            &now,
            &self.producer.to_be_bytes(),
            &[0; 2], // The epoch.
            &self.sequence.to_be_bytes(),
            &self.count.to_be_bytes(),
        ];
        batch[..BATCH_HEADER_BYTES].copy_from_slice(&header.concat());
        let crc = checksum(Crc32Iscsi, &batch[CRC.end..]) as u32;
        batch[CRC].copy_from_slice(&crc.to_be_bytes());
        self.socket.write_all(&self.request)?;
        self.request.truncate(self.batch_start + BATCH_HEADER_BYTES);
        (self.sequence, self.count, self.in_flight) = (self.sequence + self.count, 0, self.in_flight + 1);
        Ok(())
    }

    /// Waits until no more than `left` requests are in flight.
    fn await_replies(&mut self, left: usize) -> Result<()> {
        while self.in_flight > left {
            let mut length = [0; 4];
            self.socket.read_exact(&mut length)?;
            let mut reply = vec![0; u32::from_be_bytes(length) as usize];
            self.socket.read_exact(&mut reply)?;
            let error = reply.get(self.error_at..self.error_at + 2);
            ensure!(error == Some(&[0, 0]), "Kafka refused a batch with error {error:?}");
            self.in_flight -= 1;
        }
        Ok(())
    }
}

/// The bytes of a number that is not negative, in Kafka's zigzag form.
fn varint_len(number: usize) -> usize {
    (2 * number + 1).ilog2() as usize / 7 + 1
}

fn put_varint(out: &mut Vec<u8>, number: usize) {
    let mut zigzag = 2 * number;
    while zigzag >= 0x80 {
        out.push(zigzag as u8 | 0x80);
        zigzag >>= 7;
    }
    out.push(zigzag as u8);
}
