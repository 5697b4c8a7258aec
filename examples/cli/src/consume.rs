//! `batchling consume`.

use std::io::{self, BufWriter, StdoutLock, Write};
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use batchling_std::consumer::{Consumer, Position, Received, Subscription};
use batchling_std::{Error, Properties, Trouble};

use crate::connection::Connection;
use crate::console::say;
use crate::exit::{interrupted, misuse};
use crate::input::Separator;
use crate::signals::Signals;

/// How often a wait for records is broken off to look for signals and trouble.
const LOOK_UP: Duration = Duration::from_millis(100);
/// Records between commits, while they keep coming.
const COMMIT_EVERY: u64 = 10_000;

/// The values of `auto.offset.reset`, in Java's spelling and in librdkafka's.
const RESETS: [(&str, Position); 6] = [
    ("earliest", Position::Earliest),
    ("latest", Position::Latest),
    ("beginning", Position::Earliest),
    ("end", Position::Latest),
    ("smallest", Position::Earliest),
    ("largest", Position::Latest),
];

/// Print each record of a topic on a line
#[derive(clap::Args)]
pub struct Consume {
    #[command(flatten)]
    connection: Connection,

    /// The topic to read
    #[arg(short, long, value_name = "TOPIC[,..]")]
    topic: String,

    /// Read only this partition
    #[arg(short, long, value_name = "N", conflicts_with = "group")]
    partition: Option<u32>,

    /// Share the partitions with this group's members, and carry on from its committed offsets
    #[arg(short = 'G', long)]
    group: Option<String>,

    /// Where each partition starts, unless the group has committed an offset [default: beginning]
    #[arg(short, long, value_name = "beginning|end|N", value_parser = position, allow_hyphen_values = true)]
    offset: Option<Position>,

    /// Exit at the end of the partitions
    #[arg(short, long)]
    exit: bool,

    /// Exit after this many records
    #[arg(short, long, value_name = "N")]
    count: Option<u64>,

    /// Print the key, and then this, before each value
    #[arg(short = 'K', long, value_name = "SEP", value_parser = Separator::parser(), allow_hyphen_values = true)]
    key_separator: Option<Separator>,

    /// Give up when trouble has kept records from coming for this long
    #[arg(long, value_name = "SECONDS", default_value = "15", value_parser = crate::watch::seconds)]
    timeout: Duration,

    /// Whether what has been printed is committed.
    #[arg(skip)]
    commits: bool,
}

impl Consume {
    pub fn run(mut self) -> Result<()> {
        let properties = self.connection.properties()?;
        if self.group.is_none() && self.partition.is_none() {
            self.group = properties.get("group.id").map(String::from);
        }
        let commits = choice(&properties, "enable.auto.commit", &[("true", true), ("false", false)])?;
        self.commits = self.group.is_some() && commits != Some(false);
        // Reading a topic that is misspelt should not create it.
        let producer = properties.builder().map_err(misuse)?.configure(|config| config.auto_create_topics(false));
        let producer = producer.connect().map_err(misuse)?;
        let mut consumer = Consumer::new(&producer, self.subscription(&properties)?).map_err(misuse)?;
        // Only a member has anything to do before it ends.
        let signals = if self.group.is_some() { Signals::listen()? } else { Signals::default() };
        let mut out = BufWriter::with_capacity(1 << 16, io::stdout().lock());

        let signal = self.print_records(&mut consumer, &signals, &mut out)?;
        out.flush()?;
        if self.commits {
            consumer.commit(self.timeout)?;
        }
        consumer.close(self.timeout)?;
        signal.map_or(Ok(()), |signal| Err(interrupted(signal, "stopped, and left the group")))
    }

    fn subscription(&self, properties: &Properties) -> Result<Subscription> {
        let start = self.offset.or(choice(properties, "auto.offset.reset", &RESETS)?).unwrap_or(Position::Earliest);
        let committed =
            choice(properties, "isolation.level", &[("read_committed", true), ("read_uncommitted", false)])?;
        // A record counts as read only once it has left our buffer.
        let mut subscription = Subscription::new(&self.topic).commit_interval(Duration::MAX);
        subscription = subscription.start_at(start).read_committed(committed != Some(false));
        if let Some(millis) = properties.get("session.timeout.ms") {
            let millis = millis.parse().map_err(|_| misuse("session.timeout.ms must be a number"))?;
            subscription = subscription.session_timeout(Duration::from_millis(millis));
        }
        if let Some(partition) = self.partition {
            subscription = subscription.partition(partition);
        }
        if let Some(group) = &self.group {
            subscription = subscription.group(group);
        }
        Ok(if self.exit { subscription.stop_at_end() } else { subscription })
    }

    /// Gives the signal that ended it, if one did.
    fn print_records(
        &self,
        consumer: &mut Consumer,
        signals: &Signals,
        out: &mut BufWriter<StdoutLock<'_>>,
    ) -> Result<Option<u8>> {
        let (mut printed, mut unflushed, mut patience) = (0, 0, Patience::new(self.timeout));
        while self.count != Some(printed) {
            if let Some(signal) = self.group.as_ref().and_then(|_| signals.take()) {
                return Ok(Some(signal));
            }
            match consumer.next_within(if unflushed > 0 { Duration::ZERO } else { LOOK_UP }) {
                Ok(Some(record)) => {
                    self.print(record, out)?;
                    (printed, unflushed, patience.troubled_since) = (printed + 1, unflushed + 1, None);
                    if unflushed < COMMIT_EVERY {
                        continue;
                    }
                }
                Ok(None) => break,
                Err(Error::TimedOut(trouble)) => patience.bear(trouble)?,
                Err(moved @ Error::OutOfRange { .. }) => say(moved),
                Err(error) => return Err(error.into()),
            }
            unflushed = 0;
            out.flush()?;
            if self.commits {
                consumer.commit_in_background()?;
            }
        }
        Ok(None)
    }

    fn print(&self, record: Received<'_>, out: &mut impl Write) -> io::Result<()> {
        if let Some(separator) = &self.key_separator {
            out.write_all(record.key().unwrap_or_default())?;
            out.write_all(separator.as_bytes())?;
        }
        out.write_all(record.value().unwrap_or_default())?;
        out.write_all(b"\n")
    }
}

/// Tells a quiet topic, which may be waited on for ever, from a cluster that cannot be read.
struct Patience {
    limit: Duration,
    troubled_since: Option<Instant>,
}

impl Patience {
    fn new(limit: Duration) -> Self {
        Self { limit, troubled_since: None }
    }

    fn bear(&mut self, trouble: Option<Trouble>) -> Result<()> {
        match trouble {
            Some(trouble) if self.troubled_since.get_or_insert_with(Instant::now).elapsed() >= self.limit => {
                bail!("gave up after {:?}: {trouble}", self.limit)
            }
            Some(_) => {}
            None => self.troubled_since = None,
        }
        Ok(())
    }
}

/// What a property's value stands for, in any letter case, if it is set.
fn choice<T: Copy>(properties: &Properties, name: &str, choices: &[(&str, T)]) -> Result<Option<T>> {
    let Some(value) = properties.get(name) else { return Ok(None) };
    let chosen = choices.iter().find(|choice| choice.0.eq_ignore_ascii_case(value));
    chosen
        .map(|choice| Some(choice.1))
        .ok_or_else(|| misuse(format!("{name} must be {} or {}", choices[0].0, choices[1].0)))
}

fn position(text: &str) -> Result<Position, &'static str> {
    match text {
        "beginning" => Ok(Position::Earliest),
        "end" => Ok(Position::Latest),
        _ => text.parse().map(Position::Offset).map_err(|_| "expected beginning, end or an offset"),
    }
}
