//! Keys and values, made before the clock starts and handed out for next to nothing.

use std::time::Instant;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::{Job, Style};

/// The size of every key.
pub const KEY_BYTES: usize = 10;

/// One line of the corpus.
#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
#[expect(missing_docs)]
pub struct Event<'a> {
    pub time: u64,
    pub device: &'a str,
    pub metric: &'a str,
    pub value: f64,
    pub ok: bool,
}

/// It lives as long as the process, so no client has to copy or count references to borrow from it.
#[derive(Clone, Copy)]
pub(crate) struct Stock {
    keys: &'static [Option<&'static [u8]>],
    values: &'static [&'static [u8]],
    events: &'static [Event<'static>],
}

impl Stock {
    pub fn load(job: &Job) -> Result<Self> {
        let corpus: &str = std::fs::read_to_string(&job.corpus)?.leak();
        let key = |number| Some(format!("{number:0KEY_BYTES$}").leak().as_bytes());
        let keys = if job.keys == 0 { vec![None] } else { (0..job.keys).map(key).collect() };
        let values = Vec::from_iter(corpus.as_bytes().chunks_exact(job.value_bytes).take(job.values));
        let lines = corpus.lines().take(if job.style == Style::Typed { values.len() } else { 0 });
        let events = lines.map(serde_json::from_str).collect::<Result<Vec<_>, _>>()?;
        Ok(Self { keys: keys.leak(), values: values.leak(), events: events.leak() })
    }
}

/// One record to send.
#[derive(Clone, Copy)]
pub struct Item {
    /// Its place in [`Job::topics`].
    pub topic: usize,
    /// Its key.
    pub key: Option<&'static [u8]>,
    /// Its value, unless there is an event.
    pub value: &'static [u8],
    /// Its value in [`Style::Typed`].
    pub event: Option<&'static Event<'static>>,
}

/// One thread's records, which end at a count or at a time.
pub struct Items {
    stock: Stock,
    topics: usize,
    deadline: Instant,
    stride: u64,
    limit: u64,
    /// The count at which the limit and the deadline are next looked at.
    checkpoint: u64,
    pub(crate) taken: u64,
    topic: usize,
    key: usize,
    value: usize,
}

impl Items {
    pub(crate) fn new(job: &Job, stock: Stock, limit: u64, deadline: Instant) -> Self {
        let (topics, stride) = (job.topics.len(), job.stride);
        let checkpoint = stride.min(limit);
        Self { stock, topics, deadline, stride, limit, checkpoint, taken: 0, topic: 0, key: 0, value: 0 }
    }

    #[cold]
    fn is_over(&mut self) -> bool {
        if Instant::now() < self.deadline {
            self.checkpoint = self.limit.min(self.taken + self.stride);
        }
        self.taken == self.checkpoint
    }
}

impl Iterator for Items {
    type Item = Item;

    #[inline]
    fn next(&mut self) -> Option<Item> {
        if self.taken == self.checkpoint && self.is_over() {
            return None;
        }
        self.taken += 1;
        let Stock { keys, values, events } = self.stock;
        let (key, value) = (turn(&mut self.key, keys.len()), turn(&mut self.value, values.len()));
        let topic = turn(&mut self.topic, self.topics);
        Some(Item { topic, key: keys[key], value: values[value], event: events.get(value) })
    }
}

#[inline]
fn turn(place: &mut usize, count: usize) -> usize {
    std::mem::replace(place, if *place + 1 == count { 0 } else { *place + 1 })
}
