//! `batchling perf`: how fast the producer is, and what it costs.

mod report;
mod sample;

use std::sync::{Arc, mpsc};
use std::time::Instant;
use std::{iter, panic, thread};

use anyhow::Result;
use batchling_std::{Error, Record, Topic};
use clap::value_parser;

use self::report::Report;
use self::sample::{Sample, Stride};
use crate::connection::without_transactions;
use crate::kafka::{self, Target};
use crate::spooling::Spooling;
use crate::tally::Tally;
use crate::watch::Watch;

type Key = [u8; 10];

/// Send made-up records, and report speed, latency, CPU and memory
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  batchling perf -b localhost:9092 -t perf --records 1000000 --size 100 --keys 10000"
)]
pub struct Perf {
    #[command(flatten)]
    target: Target,

    /// How many records to send
    #[arg(long, value_name = "N", value_parser = value_parser!(u64).range(1..))]
    records: u64,

    /// The size of each value
    #[arg(long, value_name = "BYTES", value_parser = value_parser!(u32).range(..=1 << 30))]
    size: u32,

    /// How many different 10-byte keys to use; with 0, records have none
    #[arg(long, value_name = "N", default_value_t = 0, value_parser = value_parser!(u32).range(..=100_000_000))]
    keys: u32,

    /// How many threads send
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = value_parser!(u64).range(1..=1024))]
    threads: u64,

    /// Print one line of JSON
    #[arg(long)]
    json: bool,

    #[command(flatten)]
    watch: Watch,
}

impl Perf {
    pub fn run(self) -> Result<()> {
        let builder = without_transactions(self.target.properties()?)?;
        let keys = (0..self.keys).map(key).collect();
        let value = (b'a'..=b'z').cycle().take(self.size as usize).collect();
        let (tally, (sampled, samples)) = (Arc::<Tally>::default(), mpsc::channel());
        tally.note_size(self.size as usize);

        let started = Instant::now();
        let topic = kafka::open(builder, &self.target.topic, &Spooling::default(), &tally)?;
        let producer = topic.producer().clone();
        let load = Load { topic, tally: tally.clone(), keys, value, stride: Stride::of(self.records) };
        let work = move || Ok(sampled.send(load.send(self.records, self.threads)?)?);
        self.watch.run(&tally, &producer, &Spooling::default(), false, work)?;
        let elapsed = started.elapsed();

        let latencies = samples.recv()?.iter().filter_map(|sample| sample.latency()).collect();
        Ok(Report::new(tally.delivered(), self.size, elapsed, latencies).print(self.json)?)
    }
}

fn key(number: u32) -> Key {
    std::array::from_fn(|place| b'0' + (number / 10_u32.pow(9 - place as u32) % 10) as u8)
}

struct Load {
    topic: Topic,
    tally: Arc<Tally>,
    keys: Vec<Key>,
    value: Vec<u8>,
    stride: Stride,
}

impl Load {
    fn send(&self, records: u64, threads: u64) -> Result<Vec<Arc<Sample>>> {
        thread::scope(|scope| {
            let share = move |thread| records / threads + u64::from(thread < records % threads);
            let spawn = |thread| thread::Builder::new().spawn_scoped(scope, move || self.send_share(share(thread)));
            let senders: Vec<_> = (0..threads).map(spawn).collect::<Result<_, _>>()?;
            let mut samples = Vec::new();
            for sender in senders {
                samples.extend(sender.join().unwrap_or_else(|panic| panic::resume_unwind(panic))?);
            }
            Ok(samples)
        })
    }

    fn send_share(&self, count: u64) -> Result<Vec<Arc<Sample>>, Error> {
        let record = Record::new(&self.value);
        if self.keys.is_empty() {
            self.send_each(count, iter::repeat(record))
        } else {
            self.send_each(count, self.keys.iter().cycle().map(|key| record.key(key)))
        }
    }

    /// Counting, timing and checking for a stop happen once in a stride, so that they hardly add to the cost of a send.
    fn send_each<'a>(
        &self,
        mut left: u64,
        mut records: impl Iterator<Item = Record<'a>>,
    ) -> Result<Vec<Arc<Sample>>, Error> {
        let Stride { records: stride, per_sample } = self.stride;
        let mut samples = Vec::with_capacity(left.div_ceil(stride * per_sample) as usize);
        for stride_index in (0..per_sample).cycle().take_while(|_| !self.tally.is_stopping()) {
            let count = left.min(stride);
            self.tally.accept(count);
            for (unsent, record) in (1..count + 1).rev().zip(&mut records) {
                let sent = if unsent == count && stride_index == 0 {
                    Sample::send(&self.topic, record).map(|sample| samples.push(sample))
                } else {
                    self.topic.send(record)
                };
                sent.inspect_err(|_| self.tally.withdraw(unsent))?;
            }
            left -= count;
            if left == 0 {
                break;
            }
        }
        Ok(samples)
    }
}
