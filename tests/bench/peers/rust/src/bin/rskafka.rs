//! The job, done with rskafka. It has no partitioner and no idempotence, and is fastest when given whole batches.

use std::hint::black_box;
use std::mem;
use std::sync::Arc;
use std::time::UNIX_EPOCH;

use anyhow::Result;
use futures_util::future::try_join_all;
use partitionline::partition_for_key;
use rskafka::chrono::{DateTime, Utc};
use rskafka::client::ClientBuilder;
use rskafka::client::partition::{Compression, PartitionClient, UnknownTopicHandling};
use rskafka::record::Record;
use rustls::pki_types::{CertificateDer, pem::PemObject};
use tokio::runtime::Runtime;
use tokio::task::JoinHandle;
use workload::{Codec, Driver, Item, Items, Job, drive};

/// What a small record takes in a batch beside its key and value.
const RECORD_OVERHEAD: usize = 8;

fn main() -> Result<()> {
    drive::<Rskafka>()
}

struct Rskafka {
    job: &'static Job,
    /// By topic, then by partition.
    clients: Vec<Arc<PartitionClient>>,
    compression: Compression,
    runtime: Runtime,
}

/// One partition's open batch, and the one in flight. Without sequences, a second could overtake it.
#[derive(Default)]
struct Lane {
    records: Vec<Record>,
    bytes: usize,
    in_flight: Option<JoinHandle<Result<()>>>,
}

impl Rskafka {
    fn record(&self, item: Item, timestamp: DateTime<Utc>) -> Result<Record> {
        let value = item.event.map_or_else(|| Ok(item.value.into()), serde_json::to_vec)?;
        let headers = self.job.headers.iter().map(|(name, value)| (name.clone(), value.as_bytes().into())).collect();
        Ok(Record { key: item.key.map(Vec::from), value: Some(value), headers, timestamp })
    }

    fn place(&self, item: Item, batches: usize) -> usize {
        let partitions = self.job.partitions;
        let by_key = |key| partition_for_key(key, partitions as i32) as usize;
        item.topic * partitions + item.key.map_or(batches % partitions, by_key)
    }

    async fn dispatch(&self, place: usize, lane: &mut Lane) -> Result<()> {
        if let Some(previous) = lane.in_flight.take() {
            previous.await??;
        }
        let (client, compression, count) = (self.clients[place].clone(), self.compression, lane.records.len());
        let records = mem::replace(&mut lane.records, Vec::with_capacity(count));
        lane.bytes = 0;
        lane.in_flight = Some(tokio::spawn(async move {
            client.produce(records, compression).await?.into_iter().for_each(|offset| _ = black_box(offset));
            Ok(())
        }));
        Ok(())
    }
}

impl Driver for Rskafka {
    fn connect(job: &'static Job) -> Result<Self> {
        let mut builder = ClientBuilder::new(vec![job.broker.clone()]);
        if let Some(file) = &job.ca_file {
            let mut roots = rustls::RootCertStore::empty();
            roots.add(CertificateDer::from_pem_file(file)?)?;
            #[expect(deprecated, reason = "it takes the provider that rskafka brings")]
            let config = rustls::ClientConfig::builder().with_root_certificates(roots).with_no_client_auth();
            builder = builder.tls_config(Arc::new(config));
        }
        let runtime = Runtime::new()?;
        let client = runtime.block_on(builder.build())?;
        let places = job.topics.iter().flat_map(|topic| (0..job.partitions as i32).map(move |index| (topic, index)));
        let open = |(topic, index)| client.partition_client(topic, index, UnknownTopicHandling::Retry);
        let clients = runtime.block_on(try_join_all(places.map(open)))?.into_iter().map(Arc::new).collect();
        let compression = match job.codec {
            Codec::None => Compression::NoCompression,
            Codec::Gzip => Compression::Gzip,
            Codec::Snappy => Compression::Snappy,
            Codec::Lz4 => Compression::Lz4,
            Codec::Zstd => Compression::Zstd,
        };
        Ok(Self { job, clients, compression, runtime })
    }

    fn send(&self, items: &mut Items) -> Result<()> {
        let mut lanes = Vec::from_iter(self.clients.iter().map(|_| Lane::default()));
        let (batch_bytes, mut batches, mut timestamp) = (self.job.whole_batch_bytes(), 0, now());
        self.runtime.block_on(async {
            for item in items {
                let (place, record) = (self.place(item, batches), self.record(item, timestamp)?);
                let lane = &mut lanes[place];
                lane.bytes += record.approximate_size() + RECORD_OVERHEAD;
                lane.records.push(record);
                if lane.bytes >= batch_bytes {
                    self.dispatch(place, lane).await?;
                    (batches, timestamp) = (batches + 1, now());
                }
            }
            for (place, lane) in lanes.iter_mut().enumerate() {
                self.dispatch(place, lane).await?;
            }
            try_join_all(lanes.into_iter().filter_map(|lane| lane.in_flight)).await?.into_iter().collect()
        })
    }

    fn flush(&self) -> Result<()> {
        Ok(())
    }

    fn round_trip(&self, item: Item) -> Result<()> {
        let records = vec![self.record(item, now())?];
        self.runtime.block_on(self.clients[self.place(item, 0)].produce(records, self.compression))?;
        Ok(())
    }
}

fn now() -> DateTime<Utc> {
    DateTime::UNIX_EPOCH + UNIX_EPOCH.elapsed().unwrap_or_default()
}
