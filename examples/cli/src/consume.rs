//! `batchling consume`.

use std::io::{self, BufWriter, StdoutLock, Write};
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use batchling_std::consumer::{Consumer, Position, Received, Subscription};
use batchling_std::{Error, Trouble};

use crate::connection::Connection;
use crate::console::say;
use crate::exit::{interrupted, misuse};
use crate::input::Separator;
use crate::signals::Signals;

/// How often a wait for records is broken off to look for signals and trouble.
const POLL_INTERVAL: Duration = Duration::from_millis(100);
/// Records between commits, while they keep coming.
const COMMIT_EVERY: u64 = 10_000;
/// Trouble is printed once it has lasted this long.
const EXPLAIN_AFTER: Duration = Duration::from_secs(2);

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

    /// Where each partition starts, even if the group has committed an offset [default: the group's, or beginning]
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
        let mut properties = self.connection.properties()?;
        // The property file may belong to a service. Joining that service's group would take records away from it.
        properties.set("group.id", "")?;
        // The command commits what it has printed, however that service stores its offsets.
        properties.set("enable.auto.offset.store", "")?;
        let is_off = |value: &str| value == "0" || value.eq_ignore_ascii_case("false");
        self.commits = self.group.is_some() && !properties.get("enable.auto.commit").is_some_and(is_off);
        // Reading a topic that is misspelt should not create it.
        let producer = properties.builder().map_err(misuse)?.configure(|config| config.auto_create_topics(false));
        let producer = producer.connect().map_err(misuse)?;
        let mut consumer = Consumer::new(&producer, self.subscription()).map_err(misuse)?;
        // Only a member of a group has to commit and leave before the process ends.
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

    fn subscription(&self) -> Subscription {
        // A record may be committed only once it has left the output buffer, so commits are not automatic.
        let mut subscription = Subscription::new(&self.topic).commit_interval(Duration::MAX);
        if let Some(offset) = self.offset {
            subscription = subscription.start_at(offset).ignore_committed();
        }
        if let Some(partition) = self.partition {
            subscription = subscription.partition(partition);
        }
        if let Some(group) = &self.group {
            subscription = subscription.group(group);
        }
        if self.exit { subscription.stop_at_end() } else { subscription }
    }

    /// Gives the signal that ended it, if one did.
    fn print_records(
        &self,
        consumer: &mut Consumer,
        signals: &Signals,
        out: &mut BufWriter<StdoutLock<'_>>,
    ) -> Result<Option<u8>> {
        let (mut printed, mut unflushed) = (0, 0);
        let mut trouble_timer = TroubleTimer::new(self.timeout);
        while self.count != Some(printed) {
            if let Some(signal) = self.group.as_ref().and_then(|_| signals.take()) {
                return Ok(Some(signal));
            }
            match consumer.next_within(if unflushed > 0 { Duration::ZERO } else { POLL_INTERVAL }) {
                Ok(Some(record)) => {
                    self.print(record, out)?;
                    printed += 1;
                    unflushed += 1;
                    trouble_timer = TroubleTimer::new(self.timeout);
                    if unflushed < COMMIT_EVERY {
                        continue;
                    }
                }
                Ok(None) => break,
                Err(Error::TimedOut(trouble)) => trouble_timer.update(trouble)?,
                Err(moved @ (Error::OutOfRange { .. } | Error::Truncated { .. } | Error::TopicRecreated(_))) => {
                    say(moved)
                }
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

/// Times how long the cluster cannot be read. Waiting for a topic that merely has no new records does not count.
struct TroubleTimer {
    limit: Duration,
    troubled_since: Option<Instant>,
    has_explained: bool,
}

impl TroubleTimer {
    fn new(limit: Duration) -> Self {
        Self { limit, troubled_since: None, has_explained: false }
    }

    fn update(&mut self, trouble: Option<Trouble>) -> Result<()> {
        let Some(trouble) = trouble else {
            *self = Self::new(self.limit);
            return Ok(());
        };
        let lasted = self.troubled_since.get_or_insert_with(Instant::now).elapsed();
        if lasted >= self.limit {
            bail!("gave up after {:?}: {trouble}", self.limit);
        } else if lasted >= EXPLAIN_AFTER && !std::mem::replace(&mut self.has_explained, true) {
            say(format_args!("still trying: {trouble}"));
        }
        Ok(())
    }
}

fn position(text: &str) -> Result<Position, &'static str> {
    match text {
        "beginning" => Ok(Position::Earliest),
        "end" => Ok(Position::Latest),
        _ => text.parse().map(Position::Offset).map_err(|_| "expected beginning, end or an offset"),
    }
}
