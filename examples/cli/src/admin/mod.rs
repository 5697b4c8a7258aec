//! The chores: `batchling topic`, `offsets`, `group` and `replay`.

mod group;
mod offsets;
mod progress;
mod replay;
mod report;
mod reset;
mod time;
mod topic;

use std::time::Duration;

use anyhow::Result;
use batchling_std::admin::{Admin, AdminError};
use batchling_std::{Error, Producer};
use serde_json::Value;

use crate::connection::{Connection, without_transactions};
use crate::exit::misuse;
use crate::watch::seconds;

#[derive(clap::Subcommand)]
pub enum Chore {
    /// Create, grow or delete a topic
    #[command(subcommand)]
    Topic(topic::Topic),
    Offsets(offsets::Offsets),
    /// Show consumer groups with their lag, or reset a group's offsets
    #[command(subcommand)]
    Group(group::Group),
    Replay(replay::Replay),
}

impl Chore {
    pub fn run(self) -> Result<()> {
        let result = match self {
            Self::Topic(command) => command.run(),
            Self::Offsets(command) => command.run(),
            Self::Group(command) => command.run(),
            Self::Replay(command) => command.run(),
        };
        result.map_err(|error| match error.downcast_ref() {
            Some(AdminError::Client(Error::Config(_) | Error::InvalidTopicName)) => misuse(format!("{error:#}")),
            _ => error,
        })
    }
}

/// The flags of every chore.
#[derive(clap::Args)]
pub struct Common {
    #[command(flatten)]
    connection: Connection,

    /// Print one line of JSON
    #[arg(short = 'J', long)]
    json: bool,

    /// Give up on a step after this long
    #[arg(long, value_name = "SECONDS", default_value = "30", value_parser = seconds)]
    timeout: Duration,
}

impl Common {
    fn connect(&self) -> Result<Admin> {
        Ok(Admin::new(&self.producer()?))
    }

    fn producer(&self) -> Result<Producer> {
        let mut properties = self.connection.properties()?;
        // The property file may belong to a service. Its weaker acks do not suit a replay.
        properties.set("acks", "all")?;
        without_transactions(properties)?.configure(|config| config.auto_create_topics(false)).connect().map_err(misuse)
    }

    /// Prints the result in the form that was asked for.
    fn print(&self, text: &str, json: &Value) -> Result<()> {
        if self.json { report::print(&format!("{json}\n")) } else { report::print(text) }
    }
}
