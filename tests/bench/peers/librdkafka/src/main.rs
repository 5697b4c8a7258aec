//! `batchling perf`, done with librdkafka: the same flags and the same line of JSON.

use std::error::Error;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use clap::Parser;
use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::TimeValLike;
use rdkafka::error::{KafkaError, RDKafkaErrorCode::QueueFull};
use rdkafka::producer::{BaseProducer, BaseRecord, DeliveryResult, Producer, ProducerContext};
use rdkafka::{ClientConfig, ClientContext};

const SAMPLE_EVERY: usize = 1024;
/// One poll reports one batch, so polls must come at least once a batch.
const POLL_EVERY: usize = 64;

#[derive(Parser)]
struct Options {
    #[arg(short)]
    brokers: String,
    #[arg(short)]
    topic: String,
    #[arg(long)]
    records: usize,
    #[arg(long)]
    size: usize,
    #[arg(long, default_value_t = 0)]
    keys: usize,
    #[arg(long, default_value_t = 1)]
    threads: usize,
    #[arg(short = 'X')]
    properties: Vec<String>,
    /// The output is always JSON.
    #[arg(long)]
    json: bool,
}

struct Tally {
    started: Instant,
    acknowledged: AtomicU64,
    latencies_us: Mutex<Vec<usize>>,
}

impl Tally {
    /// Never 0, which marks a record that is not in the sample.
    fn now_us(&self) -> usize {
        self.started.elapsed().as_micros() as usize + 1
    }
}

impl ClientContext for Tally {}

impl ProducerContext for Tally {
    type DeliveryOpaque = usize;

    fn delivery(&self, result: &DeliveryResult<'_>, sent_us: usize) {
        if let Err((error, _)) = result {
            eprintln!("a record failed: {error}");
            std::process::exit(1);
        }
        self.acknowledged.fetch_add(1, Relaxed);
        if sent_us != 0 {
            let latency = self.now_us() - sent_us;
            self.latencies_us.lock().unwrap().push(latency);
        }
    }
}

fn configure(options: &Options) -> Result<ClientConfig, Box<dyn Error>> {
    let mut config = ClientConfig::new();
    config
        .set("bootstrap.servers", &options.brokers)
        .set("enable.idempotence", "true")
        .set("partitioner", "murmur2_random");
    for property in &options.properties {
        // Limits on the number of records are lifted, so that the limits on bytes decide.
        match property.split_once('=').ok_or("-X takes name=value")? {
            ("buffer.memory", bytes) => {
                let kilobytes = bytes.parse::<u64>()? / 1024;
                config
                    .set("queue.buffering.max.kbytes", kilobytes.to_string())
                    .set("queue.buffering.max.messages", i32::MAX.to_string())
            }
            ("batch.size", bytes) => config.set("batch.size", bytes).set("batch.num.messages", "1000000"),
            (name, value) => config.set(name, value),
        };
    }
    Ok(config)
}

fn send(producer: &BaseProducer<Tally>, mut record: BaseRecord<'_, str, [u8], usize>) {
    while let Err((error, refused)) = producer.send(record) {
        assert_eq!(error, KafkaError::MessageProduction(QueueFull));
        producer.poll(Duration::from_millis(5));
        record = refused;
    }
}

fn main() -> Result<(), Box<dyn Error>> {
    let options = Options::parse();
    let keys: Vec<String> = (0..options.keys).map(|key| format!("{key:010}")).collect();
    let value: Vec<u8> = (b'a'..=b'z').cycle().take(options.size).collect();
    let producer: BaseProducer<Tally> = configure(&options)?.create_with_context(Tally {
        started: Instant::now(),
        acknowledged: AtomicU64::new(0),
        latencies_us: Mutex::default(),
    })?;
    let tally = producer.context();

    let send_share = |thread: usize| {
        let mut keys = keys.iter().map(String::as_str).cycle();
        for index in 0..(options.records + thread) / options.threads {
            let is_sampled = index % SAMPLE_EVERY == 0;
            let sent_us = if is_sampled { tally.now_us() } else { 0 };
            let mut record = BaseRecord::with_opaque_to(&options.topic, sent_us);
            record.key = keys.next();
            send(&producer, record.payload(&value[..]));
            if index % POLL_EVERY == 0 {
                producer.poll(Duration::ZERO);
            }
        }
    };
    thread::scope(|scope| {
        for thread in 0..options.threads {
            scope.spawn(move || send_share(thread));
        }
    });
    producer.flush(Duration::from_secs(120))?;
    report(tally)
}

fn report(tally: &Tally) -> Result<(), Box<dyn Error>> {
    let seconds = tally.started.elapsed().as_secs_f64();
    let usage = getrusage(UsageWho::RUSAGE_SELF)?;
    let cpu_ns = (usage.user_time() + usage.system_time()).num_nanoseconds();
    let records = tally.acknowledged.load(Relaxed);
    let mut latencies = tally.latencies_us.lock().unwrap();
    latencies.sort_unstable();
    let [p50, p99, max] = [50, 99, 100].map(|rank| latencies[(latencies.len() - 1) * rank / 100]);
    println!(
        r#"{{"records":{records},"seconds":{seconds:.3},"records_per_second":{:.0},"cpu_ns_per_record":{:.1},"peak_rss_bytes":{},"latency_us":{{"p50":{p50},"p99":{p99},"max":{max}}}}}"#,
        records as f64 / seconds,
        cpu_ns as f64 / records as f64,
        usage.max_rss() * 1024,
    );
    Ok(())
}
