//! The job, done with librdkafka.

use std::collections::VecDeque;
use std::hint::black_box;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;
use std::{iter, thread};

use anyhow::{Context, Result, bail, ensure};
use futures_util::FutureExt;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::{KafkaError, RDKafkaErrorCode::QueueFull};
use rdkafka::message::{BorrowedHeaders, Header, Headers, OwnedHeaders};
use rdkafka::producer::{
    BaseProducer, BaseRecord, DeliveryFuture, DeliveryResult, FutureProducer, FutureRecord, Producer, ProducerContext,
};
use rdkafka::types::RDKafkaRespErr::RD_KAFKA_RESP_ERR_NO_ERROR;
use rdkafka::{ClientConfig, ClientContext, Message, Offset, TopicPartitionList};
use tokio::runtime::Runtime;
use workload::{Driver, Item, Items, Job, Style, drive, measure};

/// One poll reports one batch, so polls must come at least once a batch.
const POLL_EVERY: usize = 64;

fn main() -> Result<()> {
    match Job::given().style {
        Style::Awaiting => drive::<Futures>(),
        Style::Consume => measure(consume),
        Style::RequestReply => drive::<Requester>(),
        Style::Transactions => drive::<Transactions>(),
        _ => drive::<Reports>(),
    }
}

fn connection(job: &Job) -> ClientConfig {
    let mut config = ClientConfig::new();
    config.set("bootstrap.servers", &job.broker).set("enable.metrics.push", "false");
    if let Some(file) = &job.ca_file {
        config.set("security.protocol", "ssl").set("ssl.ca.location", file);
    }
    config
}

fn configure(job: &Job) -> ClientConfig {
    let mut config = connection(job);
    config.set("enable.idempotence", "true");
    if !job.defaults {
        // Limits on the number of records are lifted, so that the limits on bytes decide.
        config
            .set("queue.buffering.max.kbytes", (job.memory_bytes / 1024).to_string())
            .set("queue.buffering.max.messages", i32::MAX.to_string())
            .set("batch.num.messages", "1000000")
            .set("linger.ms", job.linger_ms.to_string())
            .set("compression.type", format!("{:?}", job.codec).to_lowercase());
    }
    if let Some(level) = job.level {
        config.set("compression.level", level.to_string());
    }
    if let Some(bytes) = job.batch_bytes {
        config.set("batch.size", bytes.to_string());
    }
    config
}

struct Outcomes;

impl ClientContext for Outcomes {}

impl ProducerContext for Outcomes {
    type DeliveryOpaque = ();

    fn delivery(&self, result: &DeliveryResult<'_>, (): ()) {
        black_box(result.as_ref().expect("a record failed").offset());
    }
}

struct Reports {
    job: &'static Job,
    producer: BaseProducer<Outcomes>,
}

impl Reports {
    fn send_one(&self, item: Item, value: &[u8]) -> Result<()> {
        let mut record = BaseRecord::to(&self.job.topics[item.topic]).payload(value);
        record.key = item.key;
        if !self.job.headers.is_empty() {
            let headers = self.job.headers.iter().map(|(key, value)| Header { key, value: Some(value) });
            record.headers = Some(headers.fold(OwnedHeaders::new(), OwnedHeaders::insert));
        }
        while let Err((error, refused)) = self.producer.send(record) {
            record = refused;
            // A poll with a timeout may spin, and would be charged for it.
            self.producer.poll(Duration::ZERO);
            wait_for_room(error)?;
        }
        Ok(())
    }
}

fn wait_for_room(error: KafkaError) -> Result<()> {
    if error != KafkaError::MessageProduction(QueueFull) {
        bail!(error);
    }
    thread::sleep(Duration::from_millis(1));
    Ok(())
}

impl Driver for Reports {
    fn connect(job: &'static Job) -> Result<Self> {
        let mut config = configure(job);
        config.set("delivery.report.only.error", (job.style != Style::Callbacks).to_string());
        Ok(Self { job, producer: config.create_with_context(Outcomes)? })
    }

    fn send(&self, items: &mut Items) -> Result<()> {
        let mut json = Vec::new();
        for (index, item) in items.enumerate() {
            if let Some(event) = item.event {
                json.clear();
                serde_json::to_writer(&mut json, event)?;
            }
            self.send_one(item, if item.event.is_some() { &json } else { item.value })?;
            if self.job.style == Style::Callbacks && index % POLL_EVERY == 0 {
                self.producer.poll(Duration::ZERO);
            }
        }
        Ok(())
    }

    fn flush(&self) -> Result<()> {
        // Reports hold a flush up until they are polled.
        let wait_ms = if self.job.style == Style::Callbacks { 1 } else { 1000 };
        while !is_flushed(&self.producer, wait_ms) {
            self.producer.poll(Duration::ZERO);
        }
        Ok(())
    }

    fn round_trip(&self, item: Item) -> Result<()> {
        self.send_one(item, item.value)?;
        self.flush()
    }
}

/// The Rust wrapper's own flush would notice the last acknowledgement up to 100 ms late.
fn is_flushed(producer: &BaseProducer<Outcomes>, wait_ms: i32) -> bool {
    // SAFETY: the pointer is valid while the producer is borrowed.
    unsafe { rdkafka::bindings::rd_kafka_flush(producer.client().native_ptr(), wait_ms) == RD_KAFKA_RESP_ERR_NO_ERROR }
}

struct Transactions(Reports);

impl Driver for Transactions {
    fn connect(job: &'static Job) -> Result<Self> {
        let mut config = configure(job);
        config.set("delivery.report.only.error", "true").set("transactional.id", &job.topics[0]);
        let producer: BaseProducer<Outcomes> = config.create_with_context(Outcomes)?;
        producer.init_transactions(Duration::from_secs(60))?;
        Ok(Self(Reports { job, producer }))
    }

    fn send(&self, items: &mut Items) -> Result<()> {
        let Reports { job, producer } = &self.0;
        while let Some(first) = items.next() {
            producer.begin_transaction()?;
            for item in iter::once(first).chain(items.take(job.stride as usize - 1)) {
                self.0.send_one(item, item.value)?;
            }
            // The Rust wrapper's commit would first make its own slow flush.
            // SAFETY: the pointer is valid while the producer is borrowed.
            let error = unsafe { rdkafka::bindings::rd_kafka_commit_transaction(producer.client().native_ptr(), -1) };
            ensure!(error.is_null(), "a commit failed");
        }
        Ok(())
    }

    fn flush(&self) -> Result<()> {
        Ok(())
    }

    fn round_trip(&self, _: Item) -> Result<()> {
        bail!("transactions are not timed one by one")
    }
}

struct Futures {
    job: &'static Job,
    producer: FutureProducer,
    runtime: Runtime,
}

impl Futures {
    fn start(&self, item: Item) -> Result<DeliveryFuture> {
        let mut record = FutureRecord::to(&self.job.topics[item.topic]).payload(item.value);
        record.key = item.key;
        loop {
            match self.producer.send_result(record) {
                Ok(future) => return Ok(future),
                Err((error, refused)) => record = wait_for_room(error).map(|()| refused)?,
            }
        }
    }

    fn wait(&self, mut future: DeliveryFuture) -> Result<()> {
        let outcome = (&mut future).now_or_never().unwrap_or_else(|| self.runtime.block_on(future));
        outcome?.map(drop).map_err(|(error, _)| error.into())
    }
}

impl Driver for Futures {
    fn connect(job: &'static Job) -> Result<Self> {
        let runtime = tokio::runtime::Builder::new_current_thread().build()?;
        Ok(Self { job, producer: configure(job).create()?, runtime })
    }

    fn send(&self, items: &mut Items) -> Result<()> {
        let mut window = VecDeque::with_capacity(self.job.window);
        for item in items {
            if window.len() == self.job.window {
                window.pop_front().map_or(Ok(()), |oldest| self.wait(oldest))?;
            }
            window.push_back(self.start(item)?);
        }
        window.into_iter().try_for_each(|future| self.wait(future))
    }

    fn flush(&self) -> Result<()> {
        Ok(())
    }

    fn round_trip(&self, item: Item) -> Result<()> {
        self.wait(self.start(item)?)
    }
}

/// Reads every partition of a topic from its start, with no group, and checks CRCs as batchling does.
fn reader(job: &Job, topic: &str) -> Result<BaseConsumer> {
    let mut config = connection(job);
    config.set("group.id", "unused").set("enable.auto.commit", "false").set("enable.auto.offset.store", "false");
    // By default it stops fetching for a second whenever its queue is full.
    config.set("check.crcs", "true").set("fetch.queue.backoff.ms", "1");
    let mut partitions = TopicPartitionList::new();
    for partition in 0..job.partitions {
        partitions.add_partition_offset(topic, partition as i32, Offset::Offset(0))?;
    }
    let consumer: BaseConsumer = config.create()?;
    consumer.assign(&partitions)?;
    Ok(consumer)
}

fn consume(job: &Job) -> Result<u64> {
    let consumer = reader(job, &job.topics[0])?;
    for message in consumer.iter().take(job.records as usize) {
        let message = message?;
        black_box((message.key(), message.payload()));
    }
    // Closing is not timed.
    std::mem::forget(consumer);
    Ok(job.records)
}

/// librdkafka has no request/reply, so this is the least that does it: a header to match, and a thread that echoes.
struct Requester {
    requests: Reports,
    replies: BaseConsumer,
    count: AtomicU64,
}

fn echo(job: &'static Job) -> Result<()> {
    let (requests, replies) = (reader(job, &job.topics[0])?, Reports::connect(job)?);
    for request in requests.iter() {
        let request = request?;
        let mut reply = BaseRecord::<[u8], [u8]>::to(&job.topics[1]);
        (reply.payload, reply.headers) = (request.payload(), request.headers().map(BorrowedHeaders::detach));
        replies.producer.send(reply).map_err(|(error, _)| error)?;
    }
    Ok(())
}

impl Driver for Requester {
    fn connect(job: &'static Job) -> Result<Self> {
        thread::spawn(move || echo(job).expect("the responder failed"));
        Ok(Self { requests: Reports::connect(job)?, replies: reader(job, &job.topics[1])?, count: AtomicU64::new(0) })
    }

    fn send(&self, items: &mut Items) -> Result<()> {
        items.try_for_each(|item| self.round_trip(item))
    }

    fn flush(&self) -> Result<()> {
        self.requests.flush()
    }

    fn round_trip(&self, item: Item) -> Result<()> {
        let id = self.count.fetch_add(1, Relaxed).to_be_bytes();
        let headers = OwnedHeaders::new().insert(Header { key: "kafka_correlationId", value: Some(&id) });
        let mut request = BaseRecord::to(&self.requests.job.topics[0]).payload(item.value).headers(headers);
        request.key = item.key;
        self.requests.producer.send(request).map_err(|(error, _)| error)?;
        let reply = self.replies.iter().next().context("no reply")??;
        ensure!(reply.headers().and_then(|headers| headers.get(0).value) == Some(&id), "the wrong reply");
        Ok(())
    }
}
