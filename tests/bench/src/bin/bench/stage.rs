//! Giving a run its broker and topics, and checking the client's count against the broker's.

use std::cell::{OnceCell, RefCell};
use std::fs;
use std::ops::RangeInclusive;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::process::Command;

use anyhow::{Context, Result, anyhow, ensure};
use batchling_bench::{DiscardingBroker, output};
use batchling_kafka::{Cluster, Listener};
use workload::{Codec, Job, KEY_BYTES, Report, Style};

use crate::cases::{Broker, Case};
use crate::client::{Client, Programs};
use crate::results::Spread;
use crate::{corpus, scratch};

/// With these, a run of any length leaves little on the disk.
const TOPIC_CONFIGS: &[(&str, &str)] = &[("retention.bytes", "134217728"), ("segment.bytes", "134217728")];

pub struct Stage {
    programs: Programs,
    kafka: OnceCell<Cluster>,
    /// The case that has last read a topic, and that topic. Its clients all read the same one.
    filled: RefCell<Option<(&'static str, String)>>,
}

impl Stage {
    pub fn new(programs: Programs) -> Self {
        Self { programs, kafka: OnceCell::new(), filled: RefCell::default() }
    }

    pub fn kafka(&self) -> &Cluster {
        self.kafka.get_or_init(|| start_kafka().expect("starting Kafka"))
    }

    /// Has the JVM compile what the broker does in this case.
    pub fn warm_up(&self, case: &Case) {
        if case.broker != Broker::Discarding {
            let seconds = if self.kafka.get().is_some() { 1.0 } else { 5.0 };
            _ = self.run(
                Client::Batchling,
                &Case { job: Job { seconds, pause_ms: 0, ..case.job.clone() }, ..case.clone() },
            );
        }
    }

    pub fn run(&self, client: Client, case: &Case) -> Result<Report> {
        let job = Job { corpus: corpus::lines(corpus::LINES)?, ..client.job(case) };
        if case.broker == Broker::Discarding {
            return self.run_discarding(client, case, job);
        }
        // The harness of real Kafka panics when it gives up.
        catch_unwind(AssertUnwindSafe(|| self.run_on_kafka(client, case, job))).unwrap_or(Err(anyhow!("Kafka failed")))
    }

    fn run_discarding(&self, client: Client, case: &Case, mut job: Job) -> Result<Report> {
        let mut broker = DiscardingBroker::start(self.programs.get(DiscardingBroker::PROGRAM)?, job.partitions)?;
        job.broker.clone_from(&broker.address);
        let report = self.programs.run(client, case, &job)?;
        // This floor frames no batch, so the broker counts nothing.
        if client == Client::Floor {
            return Ok(report);
        }
        let stored = broker.records()?;
        check_count(&job, std::slice::from_ref(&report), stored)?;
        let ratio = (stored * (KEY_BYTES + job.value_bytes) as u64) as f64 / broker.bytes()? as f64;
        Ok(Report { compression_ratio: (job.codec != Codec::None).then_some(ratio), ..report })
    }

    fn run_on_kafka(&self, client: Client, case: &Case, mut job: Job) -> Result<Report> {
        let kafka = self.kafka();
        (job.broker, job.ca_file) = match case.broker {
            Broker::KafkaOverTls => (kafka.address("TLS"), Some(scratch("certificate.pem"))),
            Broker::KafkaFarAway(round_trip) => {
                kafka.broker(1).proxy("FAR").delay(round_trip / 2);
                (kafka.address("FAR"), None)
            }
            _ => (kafka.bootstrap().into(), None),
        };
        let is_consuming = job.style == Style::Consume;
        if is_consuming {
            job.topics = vec![self.filled_topic(case, &job)?];
        } else {
            job.topics.fill_with(|| kafka.new_topic(job.partitions as u32, TOPIC_CONFIGS));
        }
        let reports =
            Result::<Vec<_>>::from_iter((0..case.runs_in_a_round).map(|_| self.programs.run(client, case, &job)));
        let stored = kafka.end_offsets(&job.topics[0]).iter().sum();
        if !is_consuming {
            job.topics.iter().for_each(|topic| kafka.delete_topic(topic));
        }
        let reports = reports?;
        check_count(&job, &reports, stored)?;
        medians(&reports).context("a round has no run")
    }

    fn filled_topic(&self, case: &Case, job: &Job) -> Result<String> {
        let mut filled = self.filled.borrow_mut();
        if let Some((_, topic)) = filled.take_if(|(name, _)| *name != case.name) {
            self.kafka().delete_topic(&topic);
        }
        if let Some((_, topic)) = &*filled {
            return Ok(topic.clone());
        }
        let topic = self.kafka().new_topic(job.partitions as u32, TOPIC_CONFIGS);
        let (broker, corpus, topics) = (job.broker.clone(), job.corpus.clone(), vec![topic.clone()]);
        let job = Job { broker, corpus, topics, style: Style::Plain, ..Client::Batchling.job(case) };
        self.programs.run(Client::Batchling, case, &Job { seconds: 30.0, warm_up_seconds: 0.0, ..job })?;
        // Otherwise the disk would be written to during a run.
        output(Command::new("sync").args(["--file-system", &scratch("")]))?;
        *filled = Some((case.name, topic.clone()));
        Ok(topic)
    }
}

fn check_count(job: &Job, reports: &[Report], stored: u64) -> Result<()> {
    let counted = reports.iter().map(|report| report.records + report.warm_up_records).sum();
    let agrees = stored.checked_sub(counted).is_some_and(|extra| markers(job, counted).contains(&extra));
    ensure!(agrees, "it counted {counted} records, and the broker {stored}");
    Ok(())
}

/// The first report, with the median CPU and rate of all.
fn medians(reports: &[Report]) -> Option<Report> {
    let median = |figure: fn(&Report) -> f64| Some(Spread::of(reports.iter().map(figure))?.median);
    let (cpu_ns_per_record, records_per_second) =
        (median(|it| it.cpu_ns_per_record)?, median(|it| it.records_per_second)?);
    Some(Report { cpu_ns_per_record, records_per_second, ..reports[0].clone() })
}

/// How many offsets may go to markers. A commit has one in each of its partitions, and the last may be yet to come.
fn markers(job: &Job, records: u64) -> RangeInclusive<u64> {
    let commits = if job.style == Style::Transactions { records.div_ceil(job.stride) } else { 0 };
    commits.saturating_sub(1)..=commits * job.partitions as u64
}

fn start_kafka() -> Result<Cluster> {
    let [key, certificate, both] = ["key.pem", "certificate.pem", "key-store.pem"].map(scratch);
    let request = "req -x509 -noenc -newkey ec -pkeyopt ec_paramgen_curve:P-256 -subj /CN=bench \
                   -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE";
    output(Command::new("openssl").args(request.split(' ')).args(["-keyout", &key, "-out", &certificate]))?;
    fs::write(&both, [fs::read(key)?, fs::read(certificate)?].concat())?;

    Ok(Cluster::with_brokers(1)
        .at_full_speed()
        .listener(Listener::new("TLS", "SSL"))
        .listener(Listener::new("FAR", "PLAINTEXT").proxied())
        .property("ssl.keystore.type", "PEM")
        .property("ssl.keystore.location", &both)
        // partitionline's batches pass the default limit.
        .property("message.max.bytes", "4194304")
        .property("log.initial.task.delay.ms", "0")
        .property("log.retention.check.interval.ms", "5000")
        .start())
}
