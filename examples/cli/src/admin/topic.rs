//! `batchling topic`: create, grow and delete.

use std::time::Duration;

use anyhow::Result;
use batchling_std::admin::{AdminError, NewTopic};
use serde_json::json;

use super::Common;
use super::report::Consent;
use crate::console::counted;

/// A topic whose leaders are down must be deletable, so the question waits no longer than this for its size.
const SIZE_LIMIT: Duration = Duration::from_secs(5);

#[derive(clap::Subcommand)]
pub enum Topic {
    Create(Create),
    Grow(Grow),
    Delete(Delete),
}

/// Create a topic
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  batchling topic create -b localhost:9092 -t readings --partitions 6 --set retention.ms=86400000"
)]
pub struct Create {
    /// The topic's name
    #[arg(short, long)]
    topic: String,

    /// How many partitions it has [default: the cluster's]
    #[arg(long, value_name = "N")]
    partitions: Option<u32>,

    /// How many brokers hold each partition [default: the cluster's]
    #[arg(long, value_name = "N", alias = "replication-factor")]
    replicas: Option<u16>,

    /// One of the topic's own settings, such as cleanup.policy=compact; may repeat
    #[arg(long = "set", value_name = "NAME=VALUE", value_parser = setting)]
    settings: Vec<(String, String)>,

    /// Succeed, and change nothing, if the topic exists
    #[arg(long)]
    if_not_exists: bool,

    #[command(flatten)]
    common: Common,
}

/// Add partitions to a topic
#[derive(clap::Args)]
pub struct Grow {
    /// The topic
    #[arg(short, long)]
    topic: String,

    /// How many partitions it is to have in all
    #[arg(long, value_name = "N")]
    partitions: u32,

    #[command(flatten)]
    consent: Consent,

    #[command(flatten)]
    common: Common,
}

/// Delete a topic and its records
#[derive(clap::Args)]
pub struct Delete {
    /// The topic; this is a name, and never a pattern
    #[arg(short, long)]
    topic: String,

    /// Succeed if there is no such topic
    #[arg(long)]
    if_exists: bool,

    #[command(flatten)]
    consent: Consent,

    #[command(flatten)]
    common: Common,
}

impl Topic {
    pub fn run(self) -> Result<()> {
        match self {
            Self::Create(command) => command.run(),
            Self::Grow(command) => command.run(),
            Self::Delete(command) => command.run(),
        }
    }
}

impl Create {
    fn run(self) -> Result<()> {
        let Self { topic: name, common, .. } = &self;
        let topic = self.partitions.into_iter().fold(NewTopic::new(name), NewTopic::partitions);
        let topic = self.replicas.into_iter().fold(topic, NewTopic::replicas);
        let topic = self.settings.iter().fold(topic, |topic, (name, value)| topic.set(name, value));
        let (created, text) = match common.connect()?.create_topic(&topic, common.timeout) {
            Err(exists @ AdminError::TopicExists(_)) if self.if_not_exists => (false, format!("{exists}\n")),
            result => result.map(|()| (true, format!("created topic {name}\n")))?,
        };
        common.print(&text, &json!({ "topic": name, "created": created }))
    }
}

impl Grow {
    fn run(self) -> Result<()> {
        let Self { topic, partitions, consent, common } = &self;
        let (admin, total) = (common.connect()?, counted((*partitions).into(), "partition"));
        consent.ask(format_args!(
            "Most keys will go to another partition than before, and this cannot be undone. Grow topic {topic} to {total}?"
        ))?;
        admin.grow_topic(topic, *partitions, common.timeout)?;
        common.print(&format!("topic {topic} has {total}\n"), &json!({ "topic": topic, "partitions": partitions }))
    }
}

impl Delete {
    fn run(self) -> Result<()> {
        let Self { topic, if_exists, consent, common } = &self;
        consent.check()?;
        let admin = common.connect()?;
        let logs = (!consent.yes).then(|| admin.watermarks(topic, common.timeout.min(SIZE_LIMIT)));
        let result = if let Some(Err(unknown @ AdminError::UnknownTopic(_))) = logs {
            Err(unknown)
        } else {
            let size = logs.and_then(Result::ok).map_or("all its records".into(), |logs| {
                let records = logs.iter().map(|log| log.end - log.start).fold(0, u64::saturating_add);
                format!("up to {} in {}", counted(records, "record"), counted(logs.len() as u64, "partition"))
            });
            consent.ask(format_args!("Delete topic {topic}, with {size}?"))?;
            admin.delete_topic(topic, common.timeout)
        };
        let (deleted, text) = match result {
            Err(AdminError::UnknownTopic(_)) if *if_exists => (false, format!("there is no topic {topic}\n")),
            result => result.map(|()| (true, format!("deleted topic {topic}\n")))?,
        };
        common.print(&text, &json!({ "topic": topic, "deleted": deleted }))
    }
}

fn setting(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) = text.split_once('=').ok_or("expected NAME=VALUE, such as retention.ms=86400000")?;
    Ok((name.trim().into(), value.trim().into()))
}
