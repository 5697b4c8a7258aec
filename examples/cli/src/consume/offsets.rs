//! `-o`: where partitions start and stop.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use anyhow::{Context, Result};
use batchling_std::Timestamp;
use batchling_std::consumer::{Consumer, Position, Received};

/// One `-o` flag.
#[derive(Clone, Copy)]
pub enum Offset {
    Start(Position),
    /// Start this many offsets before the end.
    Tail(u64),
    /// Start at the group's offset.
    Stored,
    /// Stop before the first record from this time on.
    Stop(Timestamp),
}

impl Offset {
    pub fn parse(text: &str) -> Result<Self, &'static str> {
        let number = |digits: &str| {
            let number = digits.parse::<i64>().ok().and_then(|number| u64::try_from(number).ok());
            number.ok_or("expected beginning, end, stored, an offset, -N, s@MS or e@MS")
        };
        let time = |digits| number(digits).map(Timestamp::from_unix_millis);
        Ok(match text {
            "beginning" => Self::Start(Position::Earliest),
            "end" => Self::Start(Position::Latest),
            "stored" => Self::Stored,
            _ if text.starts_with("s@") => Self::Start(Position::Time(time(&text[2..])?)),
            _ if text.starts_with("e@") => Self::Stop(time(&text[2..])?),
            _ if text.starts_with('-') => Self::Tail(number(&text[1..])?),
            _ => Self::Start(Position::Offset(number(text)?)),
        })
    }
}

/// Moves each partition to its last records, once.
pub struct Tail {
    count: u64,
    moved: BTreeSet<(String, u32)>,
}

impl Tail {
    pub fn new(count: u64) -> Self {
        Self { count, moved: BTreeSet::new() }
    }

    pub fn seek(&mut self, consumer: &mut Consumer, mut partitions: Vec<(String, u32)>, limit: Duration) -> Result<()> {
        partitions.retain(|partition| self.moved.insert(partition.clone()));
        // Each look-up would otherwise wait behind a fetch.
        partitions.iter().try_for_each(|(topic, partition)| consumer.pause(topic, *partition))?;
        for (topic, partition) in &partitions {
            let log = consumer.watermarks(topic, *partition, limit);
            let log = log.with_context(|| format!("cannot find the end of {topic} [{partition}]"))?;
            consumer.seek(topic, *partition, Position::Offset(log.end.saturating_sub(self.count).max(log.start)))?;
        }
        Ok(partitions.iter().try_for_each(|(topic, partition)| consumer.resume(topic, *partition))?)
    }
}

/// Ends each partition at its first record from a time on.
pub struct Stop {
    time: Timestamp,
    stopped: BTreeMap<String, BTreeSet<u32>>,
}

impl Stop {
    pub fn new(time: Timestamp) -> Self {
        Self { time, stopped: BTreeMap::new() }
    }

    pub fn excludes(&self, record: Received<'_>) -> bool {
        record.timestamp().is_some_and(|time| time.as_unix_millis() >= self.time.as_unix_millis())
            || self.has_stopped(record.topic(), record.partition())
    }

    /// Skips the rest of a partition. Gives whether all partitions have stopped.
    pub fn end_partition(&mut self, consumer: &mut Consumer, topic: String, partition: u32) -> Result<bool> {
        // A pause would keep the partition from reaching its end, which `-e` waits for.
        consumer.seek(&topic, partition, Position::Latest)?;
        self.stopped.entry(topic).or_default().insert(partition);
        Ok(consumer.assignment().iter().all(|it| self.has_stopped(&it.topic, it.partition)))
    }

    fn has_stopped(&self, topic: &str, partition: u32) -> bool {
        self.stopped.get(topic).is_some_and(|partitions| partitions.contains(&partition))
    }
}
