//! The jobs of `batchling-std`, with its default settings.

use std::net::{Ipv4Addr, TcpListener};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use batchling_std::{Config, Producer, Record};
use workload::spool::{Job, Report};

use crate::{commits, records, timed};

pub const PATIENCE: Duration = Duration::from_secs(60);

pub fn connect(job: &Job) -> Result<Producer> {
    let broker = job.broker.clone().map_or_else(silent_broker, Ok)?;
    let mut builder = Producer::builder(Config::new(broker).store_only_late(job.only_late));
    if let Some(file) = &job.file {
        builder = builder.spool(file).spool_size(job.file_len);
    }
    Ok(builder.flush_on_drop(Duration::ZERO).connect()?)
}

/// The address of a socket that never answers, for as long as the process runs.
fn silent_broker() -> Result<String> {
    Ok(Box::leak(Box::new(TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?)).local_addr()?.to_string())
}

fn backlog(producer: &Producer) -> Result<u64> {
    let status = producer.spool_status().context("no spool")?;
    ensure!(status.damage == 0, "the spool is damaged: {status:?}");
    Ok(status.records)
}

pub fn store(job: &Job) -> Result<Report> {
    let (producer, mut records) = (connect(job)?, records());
    let topic = producer.topic(&job.topic)?;
    let report = timed(|| {
        for count in commits(job) {
            records.by_ref().take(count).try_for_each(|(key, value)| topic.send(Record::new(value).key(key)))?;
            producer.sync(PATIENCE)?;
        }
        Ok(job.records)
    })?;
    if job.broker.is_some() {
        producer.flush(PATIENCE)?;
    } else {
        ensure!(backlog(&producer)? == job.records, "the spool holds {} records", backlog(&producer)?);
    }
    Ok(report)
}

/// The report counts the job's own records. Only the broker knows how many a spool has added to them.
pub fn deliver(job: &Job) -> Result<Report> {
    let (mut records, producer) = (records(), connect(job)?);
    let report = timed(|| {
        let topic = producer.topic(&job.topic)?;
        for count in commits(job) {
            records.by_ref().take(count).try_for_each(|(key, value)| topic.send(Record::new(value).key(key)))?;
            producer.flush(PATIENCE)?;
        }
        producer.flush(PATIENCE)?;
        Ok(job.records)
    })?;
    ensure!(job.file.is_none() || backlog(&producer)? == 0, "the spool still holds records");
    Ok(report)
}

pub fn start(job: &Job) -> Result<Report> {
    let mut producer = None;
    let report = timed(|| Ok(producer.insert(connect(job)?)).map(|_| job.records))?;
    let producer = producer.context("no producer")?;
    // The runner has begun to read the backlog by the time that it answers, so the peak memory includes that.
    producer.sync(PATIENCE)?;
    ensure!(backlog(&producer)? == job.records, "the spool holds {} records", backlog(&producer)?);
    Ok(report)
}
