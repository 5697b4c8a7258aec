//! The styles that only send.

use std::collections::VecDeque;
use std::hint::black_box;
use std::iter;
use std::time::Duration;

use anyhow::Result;
use batchling_std::{Builder, Compression, Config, Error, Header, Json, Producer, Receipt, Record, Tls, Topic};
use tokio::runtime;
use workload::{Codec, Driver, Item, Items, Job, Style};

pub const PATIENCE: Duration = Duration::from_secs(60);

pub struct Sender {
    job: &'static Job,
    producer: Producer,
    topics: Vec<Topic>,
    headers: Vec<Header<'static>>,
}

pub fn configure(job: &Job) -> Result<Builder> {
    let mut config = Config::new(job.broker.clone());
    if let Some(bytes) = job.batch_bytes {
        // As the peers do, a request takes a full batch of each partition.
        config = config.batch_size(bytes).max_request_size(bytes * job.partitions);
    }
    if job.style == Style::Callbacks {
        config = config.on_outcome(|settled| settled.records().for_each(|record| _ = black_box(record.outcome())));
    }
    if job.style == Style::Transactions {
        config = config.transactional_id(job.topics[0].clone());
    }
    let mut builder = Producer::builder(config);
    if let Some(file) = &job.ca_file {
        builder = builder.tls(Tls::ca_file(file)?);
    }
    let compression = match job.codec {
        Codec::None => Compression::None,
        Codec::Gzip => Compression::Gzip,
        Codec::Snappy => Compression::Snappy,
        Codec::Lz4 => Compression::Lz4,
        Codec::Zstd => Compression::Zstd,
    };
    if job.defaults {
        return Ok(builder.compression(compression));
    }
    let builder = builder.configure(|config| config.linger(Duration::from_millis(job.linger_ms)));
    Ok(builder.buffer_memory(job.memory_bytes).compression(compression))
}

impl Sender {
    #[inline]
    fn complete<'a>(&'a self, item: Item, record: Record<'a>) -> Record<'a> {
        item.key.map_or(record, |key| record.key(key)).headers(&self.headers)
    }

    #[inline]
    fn record(&self, item: Item) -> Record<'_> {
        self.complete(item, Record::new(item.value))
    }

    fn send_plain(&self, items: impl Iterator<Item = Item>) -> Result<(), Error> {
        for item in items {
            self.topics[item.topic].send(self.record(item))?;
        }
        Ok(())
    }

    fn send_transactions(&self, items: &mut Items) -> Result<(), Error> {
        while let Some(first) = items.next() {
            let transaction = self.producer.begin(PATIENCE)?;
            self.send_plain(iter::once(first).chain(items.take(self.job.stride as usize - 1)))?;
            transaction.commit(PATIENCE)?;
        }
        Ok(())
    }

    async fn send_async(&self, items: &mut Items) -> Result<(), Error> {
        for item in items {
            self.topics[item.topic].send_async(self.record(item)).await?;
        }
        Ok(())
    }

    fn send_typed(&self, items: &mut Items) -> Result<(), Error> {
        for item in items {
            self.topics[item.topic].send(self.complete(item, Record::typed(&Json(item.event))))?;
        }
        Ok(())
    }

    async fn send_awaiting(&self, items: &mut Items) -> Result<(), Error> {
        let mut window = VecDeque::<Receipt>::with_capacity(self.job.window);
        for item in items {
            if window.len() == self.job.window
                && let Some(oldest) = window.pop_front()
            {
                oldest.await?;
            }
            window.push_back(self.topics[item.topic].send_tracked_async(self.record(item)).await?);
        }
        for receipt in window {
            receipt.await?;
        }
        Ok(())
    }

    async fn send_backlog(&self, items: &mut Items) -> Result<(), Error> {
        self.producer.core().suspend(PATIENCE).await;
        let refused = items.find(|&item| self.topics[item.topic].try_send(self.record(item)).is_err());
        self.producer.core().resume();
        self.send_plain(refused.into_iter().chain(items))
    }
}

impl Driver for Sender {
    fn connect(job: &'static Job) -> Result<Self> {
        let producer = configure(job)?.connect()?;
        let topics = job.topics.iter().map(|name| producer.topic(name)).collect::<Result<_, _>>()?;
        let headers = job.headers.iter().map(|(name, value)| Header::new(name, value)).collect();
        Ok(Self { job, producer, topics, headers })
    }

    fn send(&self, items: &mut Items) -> Result<()> {
        let runtime = || runtime::Builder::new_current_thread().build();
        Ok(match self.job.style {
            Style::Async => runtime()?.block_on(self.send_async(items)),
            Style::Awaiting => runtime()?.block_on(self.send_awaiting(items)),
            Style::Backlog => runtime()?.block_on(self.send_backlog(items)),
            Style::Typed => self.send_typed(items),
            Style::Transactions => self.send_transactions(items),
            _ => self.send_plain(items),
        }?)
    }

    fn flush(&self) -> Result<()> {
        Ok(self.producer.flush(PATIENCE)?)
    }

    fn round_trip(&self, item: Item) -> Result<()> {
        self.topics[item.topic].send_tracked(self.record(item))?.wait()?;
        Ok(())
    }

    fn pool_peak_bytes(&self) -> Option<u64> {
        Some(self.producer.pool_usage().peak as u64)
    }
}
