//! `batchling metadata`: brokers, topics, partitions, leaders and replicas.

use std::fmt::Display;
use std::io::{self, BufWriter, Write};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use batchling_std::{BrokerMetadata, Error, TopicMetadata};
use serde_json::{Value, json};

use crate::connection::Connection;
use crate::console::counted;
use crate::exit::misuse;
use crate::watch::seconds;

/// List the cluster's brokers and topics, and each partition's leader and replicas
#[derive(clap::Args)]
#[command(after_help = "It never creates a topic.\n\nExample:\n  batchling metadata -b localhost:9092 -t readings")]
pub struct Metadata {
    #[command(flatten)]
    connection: Connection,

    /// List only this topic, and fail if it does not exist
    #[arg(short, long)]
    topic: Option<String>,

    /// Print one line of JSON
    #[arg(short = 'J', long)]
    json: bool,

    /// Give up after this long
    #[arg(long, value_name = "SECONDS", default_value = "10", value_parser = seconds)]
    timeout: Duration,
}

impl Metadata {
    pub fn run(self) -> Result<()> {
        let producer = self.connection.producer()?.connect().map_err(misuse)?;
        let cluster = match producer.metadata(self.topic.as_deref(), self.timeout) {
            Err(error @ Error::InvalidTopicName) => return Err(misuse(error)),
            answer => answer.context("no metadata")?,
        };
        let mut out = BufWriter::new(io::stdout().lock());
        let write = if self.json { write_json } else { write_text };
        let written = write(&mut out, &cluster.brokers, &cluster.topics).and_then(|()| out.flush());
        if let (Some(name), Some(error)) = (self.topic, cluster.topics.iter().find_map(|topic| topic.error)) {
            bail!("topic {name}: {error}");
        }
        Ok(written?)
    }
}

/// Names come from the broker, so characters that could control a terminal are not printed as they are.
fn write_text(out: &mut dyn Write, brokers: &[BrokerMetadata], topics: &[TopicMetadata]) -> io::Result<()> {
    writeln!(out, "{}", counted(brokers.len() as u64, "broker"))?;
    for broker in brokers {
        writeln!(out, "  broker {} at {}", broker.id, address(broker).escape_debug())?;
    }
    writeln!(out, "{}", counted(topics.len() as u64, "topic"))?;
    for topic in topics {
        let name = topic.name.escape_debug();
        match topic.error {
            Some(error) => writeln!(out, "  topic {name}: {error}")?,
            None => writeln!(out, "  topic {name} with {}", counted(topic.leaders.len() as u64, "partition"))?,
        }
        for (partition, leader) in topic.leaders.iter().enumerate() {
            let leader = leader.map_or("no leader".into(), |leader| format!("leader {leader}"));
            let [all, in_sync] = [&topic.replicas, &topic.in_sync_replicas].map(|ids| comma_separated(&ids[partition]));
            writeln!(out, "    partition {partition}, {leader}, replicas [{all}], in sync [{in_sync}]")?;
        }
    }
    Ok(())
}

/// The fields have kcat's names and meanings.
fn write_json(out: &mut dyn Write, brokers: &[BrokerMetadata], topics: &[TopicMetadata]) -> io::Result<()> {
    let brokers: Vec<_> = brokers.iter().map(|broker| json!({ "id": broker.id, "name": address(broker) })).collect();
    let topics = topics.iter().map(|topic| {
        let partitions = topic.leaders.iter().enumerate().map(|(index, leader)| {
            let [replicas, isrs] = [&topic.replicas, &topic.in_sync_replicas].map(|ids| id_objects(&ids[index]));
            json!({ "partition": index, "leader": leader.unwrap_or(-1), "replicas": replicas, "isrs": isrs })
        });
        let mut fields = json!({ "topic": topic.name, "partitions": partitions.collect::<Vec<_>>() });
        if let Some(error) = topic.error {
            fields["error"] = error.to_string().into();
        }
        fields
    });
    writeln!(out, "{}", json!({ "brokers": brokers, "topics": topics.collect::<Vec<_>>() }))
}

/// Brokers, as kcat's JSON lists them.
pub fn id_objects(ids: &[i32]) -> Value {
    ids.iter().map(|id| json!({ "id": id })).collect()
}

pub fn comma_separated(items: impl IntoIterator<Item: Display>) -> String {
    Vec::from_iter(items.into_iter().map(|item| item.to_string())).join(",")
}

fn address(BrokerMetadata { host, port, .. }: &BrokerMetadata) -> String {
    if host.contains(':') { format!("[{host}]:{port}") } else { format!("{host}:{port}") }
}
