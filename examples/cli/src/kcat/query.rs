//! `batchling -Q`: offsets by time, in kcat's words.

use std::io::{self, Write};
use std::time::Duration;

use anyhow::{Context, Result};
use batchling_std::consumer::{Consumer, Subscription};
use batchling_std::{Error, Timestamp};
use serde_json::json;

use crate::connection::Connection;
use crate::consume;
use crate::exit::misuse;
use crate::metadata::comma_separated;
use crate::watch::seconds;

const END: i64 = -1;
const BEGINNING: i64 = -2;

/// Find the first offset from a time on
#[derive(clap::Args)]
pub struct Query {
    #[command(flatten)]
    connection: Connection,

    /// What to find; the time -1 gives the end of the partition, and -2 its beginning; may repeat
    #[arg(short = 't', value_name = "TOPIC:PARTITION:MS", required = true, value_parser = Lookup::parse)]
    lookups: Vec<Lookup>,

    /// Print JSON
    #[arg(short = 'J')]
    json: bool,

    /// Give up on a partition after this long
    #[arg(short = 'm', long, value_name = "SECONDS", default_value = "5", value_parser = seconds)]
    timeout: Duration,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Lookup {
    topic: String,
    partition: u32,
    time: i64,
}

impl Lookup {
    fn parse(text: &str) -> Result<Self, &'static str> {
        let lookup = text.split_once(':').and_then(|(topic, rest)| {
            let (partition, time) = rest.split_once(':')?;
            let time = time.parse().ok().filter(|&time| time >= BEGINNING)?;
            Some(Self { topic: topic.into(), partition: partition.parse().ok()?, time })
        });
        lookup.ok_or("expected TOPIC:PARTITION:MS, such as readings:0:1700000000000")
    }

    /// Gives -1 if no record is that new.
    fn offset(&self, consumer: &mut Consumer, limit: Duration) -> Result<i64, Error> {
        let Self { topic, partition, time } = self;
        let offset = match *time {
            END => Some(consumer.watermarks(topic, *partition, limit)?.end),
            BEGINNING => Some(consumer.watermarks(topic, *partition, limit)?.start),
            time => consumer.offset_at(topic, *partition, Timestamp::from_unix_millis(time as u64), limit)?,
        };
        Ok(offset.map_or(-1, |offset| offset as i64))
    }
}

impl Query {
    pub fn run(mut self) -> Result<()> {
        self.lookups.sort();
        let producer = consume::connect(self.connection.properties()?)?;
        // A consumer answers for any partition, but needs one of its own. That one is paused, so it is not read.
        let Lookup { topic, partition, .. } = &self.lookups[0];
        let mut consumer = Consumer::new(&producer, Subscription::new(topic).partition(*partition)).map_err(misuse)?;
        consumer.pause(topic, *partition)?;
        let found = self.lookups.iter().map(|lookup @ Lookup { topic, partition, .. }| {
            let offset = lookup.offset(&mut consumer, self.timeout);
            Ok((topic, partition, offset.with_context(|| format!("no offset for {topic} [{partition}]"))?))
        });
        let found = found.collect::<Result<Vec<_>>>()?;

        let text = if self.json {
            let topics = found.chunk_by(|a, b| a.0 == b.0).map(|partitions| {
                let topic = json!(partitions[0].0);
                let partitions = partitions.iter().map(|(_, partition, offset)| {
                    format!(r#""{partition}":{{"partition":{partition},"offset":{offset}}}"#)
                });
                format!(r#"{topic}:{{"topic":{topic},{}}}"#, comma_separated(partitions))
            });
            format!("{{{}}}", comma_separated(topics))
        } else {
            let lines = found.iter().map(|(topic, partition, offset)| format!("{topic} [{partition}] offset {offset}"));
            Vec::from_iter(lines).join("\n") + "\n"
        };
        let mut out = io::stdout().lock();
        Ok(out.write_all(text.as_bytes()).and_then(|()| out.flush())?)
    }
}
