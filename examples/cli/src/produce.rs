//! `batchling produce`: one record for each line.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use batchling_std::{Error, Header, Record, Topic, Transaction};
use clap::value_parser;
use memchr::memmem::Finder;

use crate::client::Client;
use crate::exit::{self, misuse};
use crate::input::{Input, KcatInput, LinePosition, Separator, raw_bytes};
use crate::jsonl;
use crate::kafka::{self, Target};
use crate::lock::lock;
use crate::serdes::{Encoder, Serdes};
use crate::spooling::Spooling;
use crate::tally::Tally;
use crate::tracker::Tracker;
use crate::watch::{Sender, Watch};

const EXAMPLES: &str = r"LF and CRLF end a line, blank lines are skipped, and a BOM is not data.

Examples:
  echo hello | batchling produce -b localhost:9092 -t greetings
  batchling produce -F client.properties -t readings -K '\t' -z zstd readings.tsv
  batchling produce -b localhost:9092 -t readings -s value=avro -r http://localhost:8081 readings.jsonl
  read-sensor | batchling produce -b localhost:9092 -t readings --spool readings.spool
  batchling produce -b localhost:9092 -t prices -X transactional.id=price-import prices.csv";

/// How long the coordinator gets to hear of an abort. Otherwise readers wait for the transaction's timeout.
const ABORT_WAIT: Duration = Duration::from_secs(5);

/// Send one record for each line of the files, or of standard input
#[derive(clap::Args)]
#[command(after_help = format!("{EXAMPLES}\n\n{}", exit::HELP))]
pub struct Produce {
    #[command(flatten)]
    target: Target,

    /// Send everything to this partition; with -1, the partitioner chooses
    #[arg(short, long, value_name = "N", allow_negative_numbers = true, value_parser = value_parser!(i32).range(-1..))]
    partition: Option<i32>,

    #[command(flatten)]
    layout: Layout,

    #[command(flatten)]
    serdes: Serdes,

    #[command(flatten)]
    input: Input,

    #[command(flatten)]
    watch: Watch,

    #[command(flatten)]
    spooling: Spooling,

    /// Read a file as lines; only -P needs this
    #[arg(short = 'l')]
    lines: bool,
}

/// How a line becomes a record.
#[derive(clap::Args)]
pub struct Layout {
    /// Split each line into key and value at the first SEP [escapes: \n \r \t \0 \\ \xNN]
    #[arg(short = 'K', long, value_name = "SEP", value_parser = Separator::parser(), allow_hyphen_values = true)]
    key_separator: Option<Separator>,

    /// The key of every record that -K gives none
    #[arg(short, long, value_parser = raw_bytes(), allow_hyphen_values = true)]
    key: Option<Box<[u8]>>,

    /// Add a header to every record; without =VALUE, its value is null
    #[arg(short = 'H', long = "header", value_name = "NAME=VALUE")]
    headers: Vec<String>,

    /// Send an empty key or value as null
    #[arg(short = 'Z', long)]
    null_empty: bool,

    /// Read a whole record from each line of JSON, as `consume --jsonl` prints it
    #[arg(long, conflicts_with_all = ["key_separator", "key", "null_empty"])]
    jsonl: bool,

    /// With --jsonl, send each record to the partition that its line names
    #[arg(long, requires = "jsonl", conflicts_with = "partition")]
    keep_partitions: bool,
}

impl Layout {
    /// Gives `each` the record of every line, and refuses the lines that make none or that `each` finds too large.
    pub fn read(
        &self,
        input: &Input,
        max_record: usize,
        mut encoder: Option<Encoder>,
        tally: &Tally,
        mut each: impl FnMut(Record<'_>, &LinePosition) -> Result<(), Error>,
    ) -> Result<()> {
        let headers: Vec<_> = self.headers.iter().map(|header| parse_header(header)).collect();
        let mut send = |record: Record<'_>, position: &LinePosition| {
            match each(record, position) {
                Ok(()) => {}
                Err(error @ Error::TooLarge { .. }) => tally.refuse_line(position, format_args!("too large: {error}")),
                Err(error @ Error::NoSuchPartition { .. }) if self.keep_partitions => {
                    tally.refuse_line(position, error)
                }
                Err(error) => bail!("{position}: {error}"),
            }
            Ok(())
        };
        let is_json = self.jsonl || encoder.is_some();
        let max_line = if is_json { max_record.saturating_mul(jsonl::MAX_GROWTH) } else { max_record };
        if self.jsonl {
            return input.read(max_line, tally, |line, position| {
                let Ok(line) = jsonl::Line::parse(line).map_err(|reason| tally.refuse_line(position, reason)) else {
                    return Ok(());
                };
                let headers = Vec::from_iter(line.headers().chain(headers.iter().copied()));
                let Some(record) = record_of(line.key_and_value(), &mut encoder, tally, position) else {
                    return Ok(());
                };
                let record = line.timestamp.map_or(record, |timestamp| record.timestamp(timestamp));
                let (record, partition) = (record.headers(&headers), line.partition);
                send(partition.filter(|_| self.keep_partitions).map_or(record, |it| record.partition(it)), position)
            });
        }
        let separator = self.key_separator.as_ref().filter(|_| !input.has_whole_files());
        let separator = separator.map(|separator| (separator, Finder::new(separator.as_bytes())));
        input.read(max_line, tally, |line, position| {
            let (key, value) = match &separator {
                None => (None, line),
                Some((separator, finder)) => match finder.find(line) {
                    Some(at) => (self.field(&line[..at]), &line[at + finder.needle().len()..]),
                    None if self.key.is_some() || input.is_like_kcat() => (None, line),
                    None => {
                        tally.refuse_line(position, format_args!("it lacks the key separator {separator}"));
                        return Ok(());
                    }
                },
            };
            let fields = [key.or(self.key.as_deref()), self.field(value)];
            let Some(record) = record_of(fields, &mut encoder, tally, position) else { return Ok(()) };
            send(record.headers(&headers), position)
        })
    }

    fn has_keys(&self) -> bool {
        self.jsonl || self.key.is_some() || self.key_separator.is_some()
    }

    #[inline]
    fn field<'a>(&self, bytes: &'a [u8]) -> Option<&'a [u8]> {
        Some(bytes).filter(|bytes| !(self.null_empty && bytes.is_empty()))
    }
}

/// The record with this key and value. A line whose JSON does not fit its schema is refused, and has none.
#[inline(always)]
fn record_of<'a>(
    fields: [Option<&'a [u8]>; 2],
    encoder: &'a mut Option<Encoder>,
    tally: &Tally,
    position: &LinePosition,
) -> Option<Record<'a>> {
    let [key, value] = match encoder {
        None => fields,
        Some(encoder) => encoder.encode(fields).map_err(|reason| tally.refuse_line(position, reason)).ok()?,
    };
    let record = value.map_or(Record::null(), Record::new);
    Some(key.map_or(record, |key| record.key(key)))
}

fn parse_header(text: &str) -> Header<'_> {
    text.split_once('=').map_or(Header::null(text), |(name, value)| Header::new(name, value))
}

impl Produce {
    pub fn like_kcat(mut self, input: KcatInput) -> Self {
        self.input.like_kcat(input, self.lines || self.layout.jsonl);
        self
    }

    pub fn run(self) -> Result<()> {
        let mut properties = self.target.properties()?;
        if self.input.is_like_kcat() && ["partitioner", "partitioner.class"].map(|it| properties.get(it)) == [None; 2] {
            properties.set("partitioner", "consistent_random")?;
        }
        self.input.check()?;
        self.spooling.check(&self.input)?;
        if self.serdes.has_idle_registry() && !self.input.is_like_kcat() {
            return Err(misuse("-r needs -s avro or -s json; without one, lines would be sent as they are"));
        }
        let (topic, has_keys) = (&self.target.topic, self.layout.has_keys());
        let encoder = Encoder::new(&self.serdes, topic, has_keys, &properties, self.watch.timeout)?;
        let tally = Arc::<Tally>::default();
        let topic = kafka::open(properties.builder().map_err(misuse)?, &self.target.topic, &self.spooling, &tally)?;
        let partition = self.partition.and_then(|partition| u32::try_from(partition).ok());
        let tracker = Tracker::new(tally.clone(), self.spooling.file().is_some(), self.layout.jsonl);
        let is_transactional = properties.get("transactional.id").is_some_and(|id| !id.is_empty());
        let transaction = is_transactional.then(|| topic.producer().begin(self.watch.timeout)).transpose();
        let transaction = transaction.context("cannot begin the transaction")?.map(|it| Mutex::new(Some(it)));
        let sender = Arc::new(RecordSender { topic, partition, tally: tally.clone(), tracker, transaction });
        self.watch.run(&tally, &*sender.clone(), &self.spooling, self.input.is_interactive(), move || {
            self.layout.read(&self.input, kafka::max_record(&properties), encoder, &sender.tally, |record, position| {
                sender.send(record, position)
            })
        })
    }
}

struct RecordSender {
    topic: Topic,
    partition: Option<u32>,
    tally: Arc<Tally>,
    tracker: Tracker,
    /// With a `transactional.id`, the whole input is one transaction. It is taken out to be ended.
    transaction: Option<Mutex<Option<Transaction>>>,
}

impl RecordSender {
    #[inline]
    fn send(&self, record: Record<'_>, position: &LinePosition) -> Result<(), Error> {
        let record = self.partition.map_or(record, |partition| record.partition(partition));
        self.tally.accept(1);
        self.tracker.send(&self.topic, record, position).inspect_err(|_| self.tally.withdraw(1))
    }

    /// The error for a named partition that the topic is known not to have.
    fn missing_partition(&self) -> Option<Error> {
        let (partition, count) = (self.partition?, self.topic.partitions(Duration::ZERO).ok()?);
        (partition >= count).then_some(Error::NoSuchPartition { partition, count })
    }
}

impl Sender for RecordSender {
    fn client(&self) -> Client<'_> {
        Client::Kafka(self.topic.producer())
    }

    fn poll(&self) {
        self.tracker.check_receipts();
        let cannot_commit = self.transaction.is_some() && self.tally.failed() + self.tally.refused_lines() > 0;
        if cannot_commit || self.tally.failed() > 0 && self.missing_partition().is_some() {
            self.tally.stop();
        }
    }

    fn end_transaction(&self, is_whole: bool, limit: Duration) -> Option<String> {
        let transaction = lock(self.transaction.as_ref()?).take()?;
        if is_whole {
            return transaction.commit(limit).err().map(|error| error.to_string());
        }
        transaction.abort();
        Some("the transaction was aborted, so read_committed consumers get none of them".into())
    }

    fn close(&self, limit: Duration) -> Option<String> {
        // A record that was sent before the topic was known fails without the count of partitions, so this adds it.
        let missing = self.missing_partition();
        let can_abort = self.transaction.is_some() && self.client().is_connected();
        let trouble = self.client().close(if can_abort { ABORT_WAIT } else { limit });
        self.tracker.check_receipts();
        missing.map(|error| error.to_string()).or(trouble)
    }
}
