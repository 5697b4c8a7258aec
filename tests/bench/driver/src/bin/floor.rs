//! The least that any producer must do: hash the key, copy the record once, checksum, and write to a socket. Where the
//! job asks for it, it also serializes and compresses, with the libraries that batchling uses.
//!
//! It takes no lock, reads no clock, frames no record and waits for no reply. `kafka-floor` is the floor for real Kafka.

use std::hint::black_box;
use std::io::{IoSlice, Write};
use std::net::TcpStream;

use anyhow::{Result, bail};
use batchling_std::Record;
use batchling_std::partitioner::{Route, murmur2};
use crc_fast::{CrcAlgorithm::Crc32Iscsi, checksum};
use flate2::{Compress, FlushCompress};
use workload::{Codec, Driver, Item, Items, Job, drive};

/// Small enough to stay in the cache, and large enough to make system calls rare.
const BATCH_BYTES: usize = 256 << 10;
/// batchling's default.
const GZIP_LEVEL: u32 = 4;
/// What the discarding broker reads and does not answer.
const REQUEST_KEY: [u8; 2] = (-1_i16).to_be_bytes();

fn main() -> Result<()> {
    drive::<Floor>()
}

struct Floor(&'static Job);

impl Driver for Floor {
    fn connect(job: &'static Job) -> Result<Self> {
        Ok(Self(job))
    }

    fn send(&self, items: &mut Items) -> Result<()> {
        let job = self.0;
        let (mut socket, mut compress) = (TcpStream::connect(&job.broker)?, compressor(job.codec)?);
        let (mut batch, mut scratch) = (Vec::new(), vec![0; 2 * (BATCH_BYTES + job.value_bytes)]);
        let mut send = |batch: &[u8]| match &mut compress {
            Some(compress) => compress(batch, &mut scratch).and_then(|length| write(&mut socket, &scratch[..length])),
            None => write(&mut socket, batch),
        };
        let headers = String::from_iter(job.headers.iter().flat_map(|(name, value)| [name.as_str(), value]));
        for item in items {
            if let Some(key) = item.key {
                if let Route::Hash(hash) = murmur2(&Record::null().key(key)) {
                    black_box(hash % job.partitions as u32);
                }
                batch.extend_from_slice(key);
            }
            match item.event {
                Some(event) => serde_json::to_writer(&mut batch, event)?,
                None => batch.extend_from_slice(item.value),
            }
            if !headers.is_empty() {
                batch.extend_from_slice(headers.as_bytes());
            }
            if batch.len() >= BATCH_BYTES {
                send(&batch)?;
                batch.clear();
            }
        }
        send(&batch)
    }

    fn flush(&self) -> Result<()> {
        Ok(())
    }

    fn round_trip(&self, _: Item) -> Result<()> {
        bail!("the floor waits for no reply")
    }
}

fn write(socket: &mut TcpStream, batch: &[u8]) -> Result<()> {
    let crc = (checksum(Crc32Iscsi, batch) as u32).to_be_bytes();
    let length = ((REQUEST_KEY.len() + crc.len() + batch.len()) as u32).to_be_bytes();
    let mut parts = &mut [&length[..], &REQUEST_KEY, &crc, batch].map(IoSlice::new)[..];
    while !parts.is_empty() {
        let written = socket.write_vectored(parts)?;
        IoSlice::advance_slices(&mut parts, written);
    }
    Ok(())
}

/// Compresses its first argument into its second, and gives the length.
type Compressor = Box<dyn FnMut(&[u8], &mut [u8]) -> Result<usize>>;

fn compressor(codec: Codec) -> Result<Option<Compressor>> {
    Ok(Some(match codec {
        Codec::None => return Ok(None),
        Codec::Gzip => {
            let mut deflate = Compress::new(flate2::Compression::new(GZIP_LEVEL), false);
            Box::new(move |input, output| {
                deflate.reset();
                deflate.compress(input, output, FlushCompress::Finish)?;
                Ok(deflate.total_out() as usize)
            })
        }
        Codec::Snappy => {
            let mut encoder = snap::raw::Encoder::new();
            Box::new(move |input, output| Ok(encoder.compress(input, output)?))
        }
        Codec::Lz4 => {
            Box::new(|input, output| lz4_flex::block::compress_into(input, output).map_err(anyhow::Error::msg))
        }
        Codec::Zstd => {
            let mut compressor = zstd::bulk::Compressor::new(zstd::DEFAULT_COMPRESSION_LEVEL)?;
            Box::new(move |input, output| Ok(compressor.compress_to_buffer(input, output)?))
        }
    }))
}
