//! Giving a run its broker and topics, and checking the client's count against the broker's.

use std::cell::OnceCell;
use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::ops::RangeInclusive;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use batchling_kafka::{Cluster, Listener};
use workload::{Job, Report, Style};

use crate::cases::{Broker, Case};
use crate::client::{Client, Programs, output};
use crate::{corpus, scratch};

pub const DISCARDING_BROKER: &str = "discarding-broker";
const ONE_WAY_DELAY: Duration = Duration::from_millis(25);

/// With these, a run of any length leaves little on the disk.
const TOPIC_CONFIGS: &[(&str, &str)] = &[("retention.bytes", "134217728"), ("segment.bytes", "134217728")];

pub struct Stage {
    programs: Programs,
    kafka: OnceCell<Cluster>,
}

impl Stage {
    pub fn new(programs: Programs) -> Self {
        Self { programs, kafka: OnceCell::new() }
    }

    pub fn run(&self, client: Client, case: &Case) -> Result<Report> {
        let mut job = Job { corpus: corpus::lines(corpus::LINES)?, ..case.job.clone() };
        job.topics = (0..case.topics).map(|index| format!("bench-{index}")).collect();
        client.suit(&mut job);
        let (report, stored) = if case.broker == Broker::Discarding || client == Client::Floor {
            self.run_discarding(client, case, job)?
        } else {
            self.run_on_kafka(client, case, job)?
        };
        let counted = report.records + report.warm_up_records;
        let agrees = stored.checked_sub(counted).is_some_and(|extra| markers(&case.job, counted).contains(&extra));
        ensure!(client == Client::Floor || agrees, "it counted {counted} records, and the broker {stored}");
        Ok(report)
    }

    fn run_discarding(&self, client: Client, case: &Case, job: Job) -> Result<(Report, u64)> {
        let mut broker = Command::new(&self.programs.words(DISCARDING_BROKER)?[0]);
        broker.arg(job.partitions.to_string()).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut broker = KilledOnDrop(broker.spawn()?);
        let mut answers = BufReader::new(broker.0.stdout.take().context("no pipe")?).lines();
        let mut answer = || Ok::<_, anyhow::Error>(answers.next().context("the broker has ended")??);
        let report = self.programs.run(client, case, &Job { broker: answer()?, ..job })?;
        writeln!(broker.0.stdin.as_ref().context("no pipe")?)?;
        Ok((report, answer()?.parse()?))
    }

    fn run_on_kafka(&self, client: Client, case: &Case, mut job: Job) -> Result<(Report, u64)> {
        let kafka = self.kafka.get_or_init(|| start_kafka().expect("starting Kafka"));
        (job.broker, job.ca_file) = match case.broker {
            Broker::KafkaOverTls => (kafka.address("TLS"), Some(scratch("certificate.pem"))),
            Broker::KafkaFarAway => (kafka.address("FAR"), None),
            _ => (kafka.bootstrap().into(), None),
        };
        job.topics.fill_with(|| kafka.new_topic(job.partitions as u32, TOPIC_CONFIGS));
        let report = self.fill(case, &job).and_then(|()| self.programs.run(client, case, &job));
        let stored = kafka.end_offsets(&job.topics[0]).iter().sum();
        job.topics.iter().for_each(|topic| kafka.delete_topic(topic));
        Ok((report?, stored))
    }

    /// Gives a consumer something to read.
    fn fill(&self, case: &Case, job: &Job) -> Result<()> {
        if job.style == Style::Consume {
            let job = Job { style: Style::Plain, seconds: 60.0, warm_up_seconds: 0.0, ..job.clone() };
            self.programs.run(Client::Batchling, case, &job)?;
        }
        Ok(())
    }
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

    let kafka = Cluster::with_brokers(1)
        .at_full_speed()
        .listener(Listener::new("TLS", "SSL"))
        .listener(Listener::new("FAR", "PLAINTEXT").proxied())
        .property("ssl.keystore.type", "PEM")
        .property("ssl.keystore.location", &both)
        // partitionline's batches pass the default limit.
        .property("message.max.bytes", "4194304")
        .property("log.initial.task.delay.ms", "0")
        .property("log.retention.check.interval.ms", "5000")
        .start();
    kafka.broker(1).proxy("FAR").delay(ONE_WAY_DELAY);
    Ok(kafka)
}

struct KilledOnDrop(Child);

impl Drop for KilledOnDrop {
    fn drop(&mut self) {
        _ = self.0.kill();
        _ = self.0.wait();
    }
}
