//! `batchling -L`: metadata in kcat's words.

use std::io::{self, BufWriter, Write};
use std::time::Duration;

use anyhow::{Context, Result};
use batchling_std::{ErrorCode, Metadata};
use serde_json::json;

use crate::connection::{Connection, without_transactions};
use crate::exit::misuse;
use crate::metadata::{comma_separated, id_objects};
use crate::watch::seconds;

const NO_LEADER: &str = "Broker: Leader not available";

/// List the cluster's brokers, topics and partitions
#[derive(clap::Args)]
pub struct List {
    #[command(flatten)]
    connection: Connection,

    /// List only this topic
    #[arg(short)]
    topic: Option<String>,

    /// Print JSON
    #[arg(short = 'J')]
    json: bool,

    /// Give up after this long
    #[arg(short = 'm', long, value_name = "SECONDS", default_value = "5", value_parser = seconds)]
    timeout: Duration,
}

impl List {
    pub fn run(self) -> Result<()> {
        let properties = self.connection.properties()?;
        // The library does not say which broker answered. This is how kcat names one that it knows only from `-b`.
        let origin = format!("{}/bootstrap", properties.get("bootstrap.servers").unwrap_or_default());
        let producer = without_transactions(properties)?.connect().map_err(misuse)?;
        let cluster = producer.metadata(self.topic.as_deref(), self.timeout).context("no metadata")?;
        let mut out = BufWriter::new(io::stdout().lock());
        let write = if self.json { write_json } else { write_text };
        write(&mut out, &cluster, self.topic.as_deref(), &origin)?;
        Ok(out.flush()?)
    }
}

fn write_text(out: &mut dyn Write, cluster: &Metadata, query: Option<&str>, origin: &str) -> io::Result<()> {
    writeln!(out, "Metadata for {} (from broker -1: {origin}):", query.unwrap_or("all topics"))?;
    writeln!(out, " {} brokers:", cluster.brokers.len())?;
    for broker in &cluster.brokers {
        let role = if cluster.controller == Some(broker.id) { " (controller)" } else { "" };
        writeln!(out, "  broker {} at {}:{}{role}", broker.id, broker.host.escape_debug(), broker.port)?;
    }
    writeln!(out, " {} topics:", cluster.topics.len())?;
    for topic in &cluster.topics {
        let error = topic.error.map(|code| format!(" {}", describe(code))).unwrap_or_default();
        writeln!(out, "  topic \"{}\" with {} partitions:{error}", topic.name.escape_debug(), topic.leaders.len())?;
        for (index, leader) in topic.leaders.iter().enumerate() {
            let [replicas, isrs] = [&topic.replicas, &topic.in_sync_replicas].map(|ids| comma_separated(&ids[index]));
            let (leader, error) = leader.map_or((-1, format!(", {NO_LEADER}")), |leader| (leader, String::new()));
            writeln!(out, "    partition {index}, leader {leader}, replicas: {replicas}, isrs: {isrs}{error}")?;
        }
    }
    Ok(())
}

/// The fields are written one by one, to keep kcat's order. As in kcat, no line feed follows.
fn write_json(out: &mut dyn Write, cluster: &Metadata, query: Option<&str>, origin: &str) -> io::Result<()> {
    let error_field = |error: Option<String>| error.map(|it| format!(r#""error":{},"#, json!(it))).unwrap_or_default();
    let brokers = cluster.brokers.iter().map(|it| json!({ "id": it.id, "name": format!("{}:{}", it.host, it.port) }));
    let topics = cluster.topics.iter().map(|topic| {
        let partitions = comma_separated(topic.leaders.iter().enumerate().map(|(index, leader)| {
            let (error, leader) = (error_field(leader.is_none().then(|| NO_LEADER.into())), leader.unwrap_or(-1));
            let [replicas, isrs] = [&topic.replicas, &topic.in_sync_replicas].map(|ids| id_objects(&ids[index]));
            format!(r#"{{"partition":{index},{error}"leader":{leader},"replicas":{replicas},"isrs":{isrs}}}"#)
        }));
        let (name, error) = (json!(topic.name), error_field(topic.error.map(describe)));
        format!(r#"{{"topic":{name},{error}"partitions":[{partitions}]}}"#)
    });
    write!(out, r#"{{"originating_broker":{},"#, json!({ "id": -1, "name": origin }))?;
    write!(out, r#""query":{},"#, json!({ "topic": query.unwrap_or("*") }))?;
    write!(out, r#""controllerid":{},"#, cluster.controller.unwrap_or(-1))?;
    write!(out, r#""brokers":[{}],"topics":[{}]}}"#, comma_separated(brokers), comma_separated(topics))
}

/// librdkafka's words for a topic's error, which scripts look for.
fn describe(code: ErrorCode) -> String {
    match code {
        ErrorCode::UNKNOWN_TOPIC_OR_PARTITION => "Broker: Unknown topic or partition".into(),
        ErrorCode::TOPIC_AUTHORIZATION_FAILED => "Broker: Topic authorization failed".into(),
        ErrorCode::LEADER_NOT_AVAILABLE => NO_LEADER.into(),
        _ => format!("Broker: {code}"),
    }
}
