//! `batchling consume`.

mod offsets;

use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use batchling_std::consumer::{Consumer, Event, Position, Subscription, topics_matching};
use batchling_std::{Error, Producer, Properties, Trouble};

use self::offsets::{Offset, Stop, Tail};
use crate::connection::{Connection, without_transactions};
use crate::console::say;
use crate::exit::{interrupted, misuse};
use crate::output::{Output, Printer};
use crate::serdes::Decoder;
use crate::signals::Signals;

const EXAMPLES: &str = r"Examples:
  batchling consume -b localhost:9092 -t orders-dlt -o -10 -e -f '%o %h: %s\n'
  batchling consume -b localhost:9092 -G archive readings alarms
  batchling consume -b localhost:9092 -t readings -s value=avro -r http://localhost:8081
  batchling consume -b old:9092 -t orders -e --jsonl | batchling produce -b new:9092 -t orders --jsonl";

/// How often a wait for records is broken off to look for signals and trouble.
const POLL_INTERVAL: Duration = Duration::from_millis(100);
/// Records between commits, while they keep coming.
const COMMIT_EVERY: u64 = 10_000;
/// Trouble is printed once it has lasted this long.
const EXPLAIN_AFTER: Duration = Duration::from_secs(2);

/// Print each record of a topic on a line
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Consume {
    #[command(flatten)]
    connection: Connection,

    /// The topic to read
    #[arg(short, long, value_name = "TOPIC[,..]", required_unless_present = "group_topics")]
    topic: Option<String>,

    /// The topics of -G; one that starts with ^ is a regular expression
    #[arg(value_name = "TOPIC", requires = "group")]
    group_topics: Vec<String>,

    /// Read only this partition
    #[arg(short, long, value_name = "N", conflicts_with = "group")]
    partition: Option<u32>,

    /// Share the partitions with this group's members, and carry on from its committed offsets
    #[arg(short = 'G', long)]
    group: Option<String>,

    /// Where each partition starts: beginning, end, stored, an offset, -N from the end, or s@MS for a time. Add
    /// -o e@MS to stop at a time [default: the group's offset, or beginning]
    #[arg(short, long = "offset", value_name = "OFFSET", value_parser = Offset::parse, allow_hyphen_values = true)]
    offsets: Vec<Offset>,

    /// Exit at the end of the partitions
    #[arg(short, long)]
    exit: bool,

    /// Exit after this many records
    #[arg(short, long, value_name = "N")]
    count: Option<u64>,

    #[command(flatten)]
    output: Output,

    /// Say nothing on standard error, unless the command fails
    #[arg(short, long)]
    quiet: bool,

    /// Give up when trouble has kept records from coming for this long
    #[arg(long, value_name = "SECONDS", default_value = "15", value_parser = crate::watch::seconds)]
    timeout: Duration,

    /// Whether what has been printed is committed.
    #[arg(skip)]
    commits: bool,

    /// Whether a partition with no offset starts where kcat would start it.
    #[arg(skip)]
    is_like_kcat: bool,
}

/// Starts the producer that a command's consumer is attached to.
pub fn connect(mut properties: Properties) -> Result<Producer> {
    // The property file may belong to a service. Joining that service's group would take records away from it.
    properties.set("group.id", "")?;
    // The command commits what it has printed, however that service stores its offsets.
    properties.set("enable.auto.offset.store", "")?;
    // Reading a topic that is misspelt should not create it.
    let producer = without_transactions(properties)?.configure(|config| config.auto_create_topics(false));
    producer.connect().map_err(misuse)
}

impl Consume {
    pub fn like_kcat(self) -> Self {
        Self { is_like_kcat: true, ..self }
    }

    pub fn run(mut self) -> Result<()> {
        let properties = self.connection.properties()?;
        let subscription = self.subscription(&properties)?;
        if self.has_group() && self.stop().is_some() {
            return Err(misuse("-o e@MS does not go with -G or -o stored, which would commit past that time"));
        }
        let is_off = |value: &str| value == "0" || value.eq_ignore_ascii_case("false");
        self.commits = self.has_group() && !properties.get("enable.auto.commit").is_some_and(is_off);
        let mut decoder = self.output.decoder(&properties, self.timeout)?;
        let producer = connect(properties)?;
        let mut consumer = Consumer::new(&producer, subscription).map_err(misuse)?;
        // Only a consumer with a group has to commit and leave before the process ends.
        let signals = self.has_group().then(Signals::listen).transpose()?;
        let mut printer = Printer::new(&self.output, &producer, self.timeout);

        let ended = self.print_records(&mut consumer, signals.as_ref(), decoder.as_mut(), &mut printer);
        let flushed = printer.flush();
        let signal = ended?;
        flushed?;
        if self.commits {
            consumer.commit(self.timeout)?;
        }
        consumer.close(self.timeout)?;
        signal.map_or(Ok(()), |signal| Err(interrupted(signal, "stopped, and left the group")))?;
        decoder.as_ref().map_or(Ok(()), Decoder::check)
    }

    fn start(&self) -> Option<Offset> {
        self.offsets.iter().copied().rfind(|offset| !matches!(offset, Offset::Stop(_)))
    }

    fn stop(&self) -> Option<Stop> {
        self.offsets.iter().rev().find_map(|it| if let Offset::Stop(time) = it { Some(Stop::new(*time)) } else { None })
    }

    fn has_group(&self) -> bool {
        self.group.is_some() || matches!(self.start(), Some(Offset::Stored))
    }

    fn topics(&self) -> impl Iterator<Item = &str> {
        let listed = self.topic.iter().flat_map(|topics| topics.split(',').map(str::trim));
        listed.chain(self.group_topics.iter().map(String::as_str))
    }

    fn subscription(&self, properties: &Properties) -> Result<Subscription> {
        let mut subscription = if self.group_topics.iter().any(|topic| topic.starts_with('^')) {
            // librdkafka's expressions need to match only the start of a name.
            let pattern = |it: &str| if it.starts_with('^') { format!("(?:{it}).*") } else { it.replace('.', r"\.") };
            topics_matching(&Vec::from_iter(self.topics().map(pattern)).join("|")).map_err(misuse)?
        } else {
            Subscription::new(Vec::from_iter(self.topics()).join(","))
        };
        // A record may be committed only once it has left the output buffer, so commits are not automatic.
        subscription = subscription.commit_interval(Duration::MAX);
        subscription = match self.start() {
            Some(Offset::Start(position)) => subscription.start_at(position).ignore_committed(),
            Some(Offset::Tail(_)) => subscription.start_at(Position::Latest).ignore_committed(),
            _ if !self.is_like_kcat => subscription,
            _ if !self.has_group() => subscription.start_at(Position::Earliest),
            _ if properties.get("auto.offset.reset").is_none() => subscription.start_at(Position::Latest),
            _ => subscription,
        };
        if let Some(partition) = self.partition {
            subscription = subscription.partition(partition);
        }
        if let Some(group) = &self.group {
            subscription = subscription.group(group);
        } else if self.has_group() {
            let group = properties.get("group.id").filter(|group| !group.is_empty());
            subscription = subscription.commit_as(group.ok_or_else(|| misuse("-o stored needs -X group.id=GROUP"))?);
        }
        Ok(if self.exit { subscription.stop_at_end() } else { subscription })
    }

    /// The partitions that are read without a group.
    fn partitions(&self, producer: &Producer) -> Result<Vec<(String, u32)>> {
        let mut partitions = Vec::new();
        for name in self.topics() {
            for topic in producer.metadata(Some(name), self.timeout).context("no metadata")?.topics {
                if let Some(error) = topic.error {
                    bail!("topic {name}: {error}");
                }
                let wanted = (0..topic.leaders.len() as u32).filter(|&it| self.partition.is_none_or(|only| only == it));
                partitions.extend(wanted.map(|partition| (name.into(), partition)));
            }
        }
        Ok(partitions)
    }

    /// Gives the signal that ended it, if one did.
    fn print_records(
        &self,
        consumer: &mut Consumer,
        signals: Option<&Signals>,
        mut decoder: Option<&mut Decoder>,
        printer: &mut Printer,
    ) -> Result<Option<u8>> {
        let mut stop = self.stop();
        let mut tail = if let Some(Offset::Tail(count)) = self.start() { Some(Tail::new(count)) } else { None };
        // A member learns of its partitions from events. Any other consumer can look them up now.
        if let Some(mut tail) = tail.take_if(|_| self.group.is_none()) {
            let partitions = self.partitions(consumer.producer())?;
            tail.seek(consumer, partitions, self.timeout)?;
        }
        let (mut printed, mut unflushed) = (0, 0);
        let mut trouble_timer = TroubleTimer::new(self.timeout, self.quiet);
        while self.count != Some(printed) {
            if let Some(signal) = signals.and_then(Signals::take) {
                return Ok(Some(signal));
            }
            let limit = if unflushed > 0 { Duration::ZERO } else { POLL_INTERVAL };
            let event = match tail {
                Some(_) => consumer.next_event_within(limit),
                None => consumer.next_within(limit).map(|record| record.map(Event::Record)),
            };
            match event {
                Ok(Some(Event::Record(record))) => {
                    trouble_timer.reset();
                    if let Some(stop) = stop.as_mut().filter(|stop| stop.excludes(record)) {
                        let (topic, partition) = (record.topic().into(), record.partition());
                        if stop.end_partition(consumer, topic, partition)? {
                            break;
                        }
                        continue;
                    }
                    match &mut decoder {
                        None => printer.print(record)?,
                        Some(decoder) => decoder.decode(record)?.map_or(Ok(()), |decoded| printer.print(decoded))?,
                    }
                    printed += 1;
                    unflushed += 1;
                    if unflushed < COMMIT_EVERY {
                        continue;
                    }
                }
                Ok(Some(Event::Assigned(partitions))) => {
                    tail.as_mut().map(|tail| tail.seek(consumer, partitions, self.timeout)).transpose()?;
                }
                Ok(Some(Event::Revoked(_))) if self.commits => {
                    printer.flush()?;
                    consumer.commit(self.timeout)?;
                }
                Ok(Some(_)) => {}
                Ok(None) => break,
                Err(Error::TimedOut(trouble)) => trouble_timer.update(trouble)?,
                Err(moved @ (Error::OutOfRange { .. } | Error::Truncated { .. } | Error::TopicRecreated(_))) => {
                    if !self.quiet {
                        say(moved);
                    }
                }
                Err(error) => return Err(error.into()),
            }
            unflushed = 0;
            printer.flush()?;
            if self.commits {
                consumer.commit_in_background()?;
            }
        }
        Ok(None)
    }
}

/// Times how long the cluster cannot be read. Waiting for a topic that merely has no new records does not count.
struct TroubleTimer {
    limit: Duration,
    is_quiet: bool,
    troubled_since: Option<Instant>,
    has_explained: bool,
}

impl TroubleTimer {
    fn new(limit: Duration, is_quiet: bool) -> Self {
        Self { limit, is_quiet, troubled_since: None, has_explained: false }
    }

    fn reset(&mut self) {
        (self.troubled_since, self.has_explained) = (None, false);
    }

    fn update(&mut self, trouble: Option<Trouble>) -> Result<()> {
        let Some(trouble) = trouble else {
            self.reset();
            return Ok(());
        };
        let lasted = self.troubled_since.get_or_insert_with(Instant::now).elapsed();
        if lasted >= self.limit {
            bail!("gave up after {:?}: {trouble}", self.limit);
        } else if lasted >= EXPLAIN_AFTER && !self.is_quiet && !std::mem::replace(&mut self.has_explained, true) {
            say(format_args!("still trying: {trouble}"));
        }
        Ok(())
    }
}
