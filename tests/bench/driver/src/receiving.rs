//! The styles that read.

use std::hint::black_box;
use std::thread;

use anyhow::{Context, Result};
use batchling_std::Record;
use batchling_std::consumer::{Consumer, Listener, Replies, Requester, Responder, Retries, Subscription};
use workload::{Driver, Item, Items, Job};

use crate::sending::{PATIENCE, configure};

pub fn consume(job: &Job) -> Result<u64> {
    let mut consumer = Consumer::connect(&job.broker, Subscription::new(job.topics[0].clone()))?;
    for _ in 0..job.records {
        let record = consumer.next()?.context("the topic ended early")?;
        black_box((record.key(), record.value()));
    }
    // Closing is not timed.
    std::mem::forget(consumer);
    Ok(job.records)
}

/// Asks a responder on another thread, which has a producer of its own.
pub struct Asker(Requester);

fn echo(job: &Job) -> Result<()> {
    let producer = configure(job)?.connect()?;
    let mut listener = Listener::new(&producer, Subscription::new(job.topics[0].clone()), Retries::default())?;
    let responder = Responder::new(&producer);
    Ok(listener.run(|request| Ok(responder.reply(request, Record::new(request.value().unwrap_or_default()))?))?)
}

impl Driver for Asker {
    fn connect(job: &'static Job) -> Result<Self> {
        thread::spawn(move || echo(job).expect("the responder failed"));
        let requests = configure(job)?.connect()?.topic(&job.topics[0])?;
        Ok(Self(Requester::new(&requests, Replies::on(job.topics[1].clone()))?))
    }

    fn send(&self, items: &mut Items) -> Result<()> {
        items.try_for_each(|item| self.round_trip(item))
    }

    fn flush(&self) -> Result<()> {
        Ok(())
    }

    fn round_trip(&self, item: Item) -> Result<()> {
        let request = Record::new(item.value);
        self.0.request(item.key.map_or(request, |key| request.key(key)), PATIENCE)?;
        Ok(())
    }
}
