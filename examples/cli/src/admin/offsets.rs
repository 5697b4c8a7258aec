//! `batchling offsets`: where each partition's log starts and ends, and where a time lies in it.

use anyhow::Result;
use batchling_std::Timestamp;
use serde_json::json;

use super::report::{or_dash, table};
use super::{Common, time};

/// Show where each partition of a topic starts and ends, and its first offset from a time on
#[derive(clap::Args)]
#[command(after_help = "Example:\n  batchling offsets -b localhost:9092 -t readings --time '2h ago'")]
pub struct Offsets {
    /// The topic
    #[arg(short, long)]
    topic: String,

    /// Also find the first record from this time on: 2027-01-04T08:30:00Z, '2h ago', or milliseconds since 1970
    #[arg(long, value_parser = time::parse)]
    time: Option<Timestamp>,

    #[command(flatten)]
    common: Common,
}

impl Offsets {
    pub fn run(self) -> Result<()> {
        let Self { topic, time, common } = &self;
        let admin = common.connect()?;
        let at_time = time.map(|time| admin.offsets_at(topic, time, common.timeout)).transpose()?.unwrap_or_default();
        let logs = admin.watermarks(topic, common.timeout)?;
        let rows = logs.iter().enumerate().map(|(index, log)| (index, log, at_time.get(index).copied().flatten()));
        let cells = rows.clone().map(|(partition, log, at_time)| {
            [partition.to_string(), log.start.to_string(), log.end.to_string(), or_dash(at_time)]
        });
        let text = match time {
            Some(_) => table(["PARTITION", "START", "END", "AT TIME"], cells)?,
            None => {
                table(["PARTITION", "START", "END"], cells.map(|[partition, start, end, _]| [partition, start, end]))?
            }
        };
        let partitions = Vec::from_iter(rows.map(|(partition, log, at_time)| {
            json!({ "partition": partition, "start": log.start, "end": log.end, "at_time": at_time })
        }));
        let time = time.map(Timestamp::as_unix_millis);
        common.print(&text, &json!({ "topic": topic, "time": time, "partitions": partitions }))
    }
}
