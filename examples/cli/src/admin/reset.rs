//! `batchling group reset`.

use anyhow::Result;
use batchling_std::Timestamp;
use batchling_std::admin::{self, OffsetChange, ResetTo};
use serde_json::json;

use super::report::{Approval, or_dash, table};
use super::{Common, time};
use crate::console::{counted, say};

const EXAMPLES: &str = "The group must have no members.

Examples:
  batchling group reset -b localhost:9092 -G billing -t orders --to-time '2h ago'
  batchling group reset -b localhost:9092 -G billing -t orders -p 3 --shift-by 1 --yes";

/// Move a group's offsets, after showing the plan
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Reset {
    /// The group
    #[arg(short = 'G', long)]
    group: String,

    /// The topics whose offsets move
    #[arg(short, long = "topic", value_name = "TOPIC[,..]", value_delimiter = ',')]
    #[arg(required_unless_present = "all_topics")]
    topics: Vec<String>,

    /// Only these partitions of each topic
    #[arg(short, long = "partition", value_name = "N[,..]", value_delimiter = ',')]
    partitions: Vec<u32>,

    /// Every topic in which the group has an offset
    #[arg(long, conflicts_with_all = ["topics", "partitions"])]
    all_topics: bool,

    #[command(flatten)]
    target: Target,

    #[command(flatten)]
    approval: Approval,

    #[command(flatten)]
    common: Common,
}

#[derive(clap::Args)]
#[group(required = true, multiple = false)]
struct Target {
    /// To the oldest record that is kept
    #[arg(long)]
    to_earliest: bool,

    /// To the end, past every record
    #[arg(long)]
    to_latest: bool,

    /// To the first record from this time on: 2027-01-04T08:30:00Z, '2h ago', or milliseconds since 1970
    #[arg(long, value_name = "TIME", value_parser = time::parse)]
    to_time: Option<Timestamp>,

    /// To this offset
    #[arg(long, value_name = "N")]
    to_offset: Option<u64>,

    /// By this many offsets, back if it is negative
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    shift_by: Option<i64>,
}

impl Reset {
    pub fn run(self) -> Result<()> {
        let Self { group, approval, common, .. } = &self;
        let admin = common.connect()?;
        let plan = admin.plan_reset(&self.reset(), common.timeout)?;
        let rows = plan.changes.iter().map(|OffsetChange { topic, partition, from, to, log, .. }| {
            [topic.clone(), partition.to_string(), or_dash(*from), to.to_string(), (log.end - to).to_string()]
        });
        let table = table(["TOPIC", "PARTITION", "FROM", "TO", "NEW LAG"], rows)?;
        let clamped = plan.changes.iter().filter(|change| change.is_clamped).count() as u64;
        if clamped > 0 {
            let partitions = counted(clamped, "partition");
            say(format_args!("in {partitions} the offset would lie outside the log, so the plan has the nearer end"));
        }
        let offsets = format!("{} of group {group:?}", counted(plan.changes.len() as u64, "offset"));
        approval.ask(&table, common.json, format_args!("Reset {offsets}?"))?;
        let text = if approval.dry_run {
            String::new()
        } else {
            admin.apply_reset(&plan, common.timeout)?;
            format!("reset {offsets}\n")
        };
        let changes = Vec::from_iter(plan.changes.iter().map(|it| {
            json!({
                "topic": it.topic,
                "partition": it.partition,
                "from": it.from,
                "to": it.to,
                "start": it.log.start,
                "end": it.log.end,
                "clamped": it.is_clamped,
            })
        }));
        common.print(&text, &json!({ "group": group, "applied": !approval.dry_run, "partitions": changes }))
    }

    fn reset(&self) -> admin::Reset {
        let Target { to_earliest, to_time, to_offset, shift_by, .. } = self.target;
        let to = to_time.map(ResetTo::Time).or(to_offset.map(ResetTo::Offset)).or(shift_by.map(ResetTo::Shift));
        let to = to.unwrap_or(if to_earliest { ResetTo::Earliest } else { ResetTo::Latest });
        let reset = admin::Reset::new(&self.group, to);
        let reset = if self.all_topics { reset.all_topics() } else { reset };
        self.topics.iter().map(|topic| topic.trim()).fold(reset, |reset, topic| match &self.partitions[..] {
            [] => reset.topic(topic),
            partitions => partitions.iter().fold(reset, |reset, &partition| reset.partition(topic, partition)),
        })
    }
}
