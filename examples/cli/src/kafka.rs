//! A producer whose outcomes go to a [`Tally`].

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use batchling_std::{
    Builder, Cause, ErrorCode, LinkState, Outcome, PoolUsage, Producer, Properties, Settled, Topic, Trouble,
};

use crate::connection::Connection;
use crate::exit::misuse;
use crate::tally::Tally;
use crate::watch::Outlet;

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
pub fn open(builder: Builder, name: &str, tally: &Arc<Tally>) -> Result<Topic> {
    let tally = tally.clone();
    let builder = builder.configure(|config| config.on_outcome(move |settled| count(settled, &tally)));
    builder.connect().and_then(|producer| producer.topic(name)).map_err(misuse)
}

fn count(settled: &Settled<'_>, tally: &Tally) {
    let count = settled.count() as u64;
    let (cause, may_be_written) = match settled.outcome() {
        Outcome::Delivered(_) => return tally.deliver(count),
        Outcome::NotWritten(cause) => (cause, false),
        Outcome::Unknown(cause) => (cause, true),
    };
    if !spares_other_records(cause) {
        tally.stop();
    }
    let told = (cause != Cause::Closed).then(|| format!("topic {}: {cause}", settled.topic()));
    tally.fail(count, may_be_written, told);
}

/// After any other failure, reading on would only throw the input away.
fn spares_other_records(cause: Cause) -> bool {
    // Records that were under way to a partition that is gone fail, and later ones are routed to those that are left.
    is_about_content(cause) || matches!(cause, Cause::Expired | Cause::Broker(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION))
}

/// Whether the broker has something against the record itself. Kafka up to 2.3 calls a missing key corrupt.
pub fn is_about_content(cause: Cause) -> bool {
    let invalid = [ErrorCode::INVALID_RECORD, ErrorCode::INVALID_TIMESTAMP, ErrorCode::CORRUPT_MESSAGE];
    is_too_large(cause) || invalid.map(Cause::Broker).contains(&cause)
}

pub fn is_too_large(cause: Cause) -> bool {
    matches!(cause, Cause::Broker(ErrorCode::MESSAGE_TOO_LARGE | ErrorCode::RECORD_LIST_TOO_LARGE))
}

// The tally has every failure that these calls return.
impl Outlet for Producer {
    fn flush(&self, limit: Duration) {
        _ = self.flush(limit);
    }

    fn close(&self) -> Option<String> {
        self.close(Duration::ZERO).err()?.trouble().map(|trouble| trouble.to_string())
    }

    fn trouble(&self) -> Option<Trouble> {
        self.trouble()
    }

    fn link_state(&self) -> LinkState {
        self.link_state()
    }

    fn pool_usage(&self) -> PoolUsage {
        self.pool_usage()
    }
}
