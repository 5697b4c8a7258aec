//! A producer whose outcomes go to a [`Tally`].

use std::sync::Arc;

use anyhow::Result;
use batchling_std::{Builder, Cause, ErrorCode, Outcome, Producer, Properties, Settled, Topic, TransactionFailure};

use crate::client::Client;
use crate::connection::Connection;
use crate::spooling::Spooling;
use crate::tally::Tally;
use crate::watch::Sender;

/// The flags that say where records go.
#[derive(clap::Args)]
pub struct Target {
    #[command(flatten)]
    connection: Connection,

    /// The topic to send to
    #[arg(short, long)]
    pub topic: String,

    /// Compress batches
    #[arg(short = 'z', long, value_name = "CODEC", ignore_case = true)]
    #[arg(value_parser = ["none", "gzip", "snappy", "lz4", "zstd"])]
    compression: Option<String>,
}

impl Target {
    pub fn properties(&self) -> Result<Properties> {
        let mut properties = self.connection.properties()?;
        if let Some(codec) = &self.compression {
            properties.set("compression.type", codec)?;
        }
        Ok(properties)
    }
}

/// The longest line that could make a record.
pub fn max_record(properties: &Properties) -> usize {
    properties.get("max.request.size").and_then(|bytes| bytes.parse().ok()).unwrap_or(1 << 20)
}

/// Starts a producer for the topic `name`.
pub fn open(builder: Builder, name: &str, spooling: &Spooling, tally: &Arc<Tally>) -> Result<Topic> {
    let (tally, own_topic) = (tally.clone(), name.to_owned());
    let builder = spooling.configure(builder, Builder::spool, Builder::spool_size);
    let builder = builder.configure(|config| config.on_outcome(move |settled| count(settled, &own_topic, &tally)));
    builder.connect().and_then(|producer| producer.topic(name)).map_err(|error| spooling.explain(error))
}

/// A spool may hold records of other topics than `own_topic`. Their failures say nothing of the input.
fn count(settled: &Settled<'_>, own_topic: &str, tally: &Tally) {
    let count = settled.count() as u64;
    let (cause, may_be_written) = match settled.outcome() {
        Outcome::Delivered(_) => return tally.deliver(count),
        Outcome::NotWritten(cause) => (cause, false),
        Outcome::Unknown(cause) => (cause, true),
    };
    if settled.topic() == own_topic && !is_worth_going_on_after(cause) {
        tally.stop();
    }
    let is_news = !matches!(cause, Cause::Closed | Cause::Transaction(TransactionFailure::Aborted));
    let message = is_news.then(|| format!("topic {}: {cause}", settled.topic()));
    tally.fail(count, may_be_written, message);
}

/// Whether later records may still be delivered after this failure. If not, reading on would only throw input away.
fn is_worth_going_on_after(cause: Cause) -> bool {
    // Records that were under way to a partition that is gone fail, and later ones are routed to those that are left.
    is_about_content(cause) || matches!(cause, Cause::Expired | Cause::Broker(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION))
}

/// Whether the broker refuses the record for its content. Kafka up to 2.3 reports a missing key as a corrupt message.
pub fn is_about_content(cause: Cause) -> bool {
    let invalid = [ErrorCode::INVALID_RECORD, ErrorCode::INVALID_TIMESTAMP, ErrorCode::CORRUPT_MESSAGE];
    is_too_large(cause) || invalid.map(Cause::Broker).contains(&cause)
}

pub fn is_too_large(cause: Cause) -> bool {
    matches!(cause, Cause::Broker(ErrorCode::MESSAGE_TOO_LARGE | ErrorCode::RECORD_LIST_TOO_LARGE))
}

impl Sender for Producer {
    fn client(&self) -> Client<'_> {
        Client::Kafka(self)
    }
}
