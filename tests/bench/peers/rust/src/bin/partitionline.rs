//! The job, done with partitionline.

use std::hint::black_box;
use std::sync::Arc;
use std::time::Duration;
use std::{fs, thread};

use anyhow::{Result, ensure};
use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt, stream};
use partitionline::{
    Compression, Error, ProduceRecord, Producer, ProducerConfig, ProducerInterceptor, RecordMetadata, TlsConfig,
};
use tokio::runtime::Runtime;
use workload::{Driver, Item, Items, Job, Style, drive};

fn main() -> Result<()> {
    drive::<Partitionline>()
}

struct Partitionline {
    job: &'static Job,
    topics: Vec<Arc<str>>,
    producer: Producer,
    runtime: Runtime,
}

struct Callback;

impl ProducerInterceptor for Callback {
    fn on_ack(&self, metadata: &RecordMetadata) {
        black_box(metadata.offset);
    }
}

impl Partitionline {
    fn record(&self, item: Item) -> ProduceRecord {
        let json = item.event.map(|event| serde_json::to_vec(event).expect("an event is JSON"));
        let value = json.map_or(Bytes::from_static(item.value), Bytes::from);
        let mut record = ProduceRecord::to(self.topics[item.topic].clone()).value(value);
        record.key = item.key.map(Bytes::from_static);
        self.job.headers.iter().fold(record, |record, (name, value)| record.header(name, value.as_bytes()))
    }
}

impl Driver for Partitionline {
    fn connect(job: &'static Job) -> Result<Self> {
        let mut config = ProducerConfig::bootstrap([&job.broker]).idempotent(true);
        if !job.defaults {
            config.batch_bytes = job.batch_bytes.unwrap_or(config.batch_bytes);
            config.buffer_memory = job.memory_bytes;
            config.linger = Duration::from_millis(job.linger_ms);
            config.compression = Compression::from_name(&format!("{:?}", job.codec).to_lowercase())?;
        }
        if let Some(file) = &job.ca_file {
            config = config.tls(TlsConfig::default().ca_pem(fs::read(file)?));
        }
        if job.style == Style::Callbacks {
            config = config.interceptor(Callback);
        }
        let runtime = Runtime::new()?;
        let producer = runtime.block_on(Producer::new(config))?;
        Ok(Self { job, topics: job.topics.iter().map(|name| name.as_str().into()).collect(), producer, runtime })
    }

    fn send(&self, items: &mut Items) -> Result<()> {
        if self.job.style == Style::Awaiting {
            // `send_all` keeps a future for each record, in order. Two calls at once keep the window full.
            let records = stream::iter(items).map(|item| self.record(item)).chunks(self.job.window / 2);
            let calls = records.map(|records| self.producer.send_all(records)).buffered(2);
            return Ok(self.runtime.block_on(calls.try_for_each(async |_| Ok(())))?);
        }
        let _context = self.runtime.enter();
        for item in items {
            // It has no wait for room here. Its own example spins, which would be charged to it.
            while let Err(error) = self.producer.try_send(self.record(item)) {
                ensure!(matches!(error, Error::QueueFull), error);
                thread::sleep(Duration::from_micros(200));
            }
        }
        Ok(())
    }

    fn flush(&self) -> Result<()> {
        self.runtime.block_on(self.producer.flush())?;
        ensure!(self.producer.metrics().produce_errors == 0, "a record failed");
        Ok(())
    }

    fn round_trip(&self, item: Item) -> Result<()> {
        self.runtime.block_on(self.producer.send(self.record(item)))?;
        Ok(())
    }
}
