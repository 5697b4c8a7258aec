//! `batchling replay`: dead letters go back to where they came from.

use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use batchling_std::admin::{self, Admin, AdminError, ReplayPlan};
use serde_json::json;

use super::Common;
use super::progress::Progress;
use super::report::{Approval, table};
use crate::console::{counted, say};
use crate::exit::interrupted;
use crate::signals::Signals;

const NOTES: &str = "\
It sends the letters that are there when it starts, and a later run carries on after them. No letter is deleted.

Example:
  batchling replay -b localhost:9092 -t orders-dlt";

/// Send dead letters back to the topics and partitions that they came from
#[derive(clap::Args)]
#[command(after_help = NOTES)]
pub struct Replay {
    /// The dead-letter topic
    #[arg(short, long)]
    topic: String,

    /// The group whose offsets say how far the topic has been replayed [default: TOPIC-replay]
    #[arg(short = 'G', long)]
    group: Option<String>,

    /// Name each letter that cannot go back, and go on past it
    #[arg(long)]
    skip_failed: bool,

    #[command(flatten)]
    approval: Approval,

    #[command(flatten)]
    common: Common,
}

impl Replay {
    pub fn run(self) -> Result<()> {
        let Self { topic, approval, common, .. } = &self;
        let producer = common.producer()?;
        let (admin, group) = (Admin::new(&producer), self.group.clone().unwrap_or_else(|| format!("{topic}-replay")));
        let plan = admin.plan_replay(topic, &group, common.timeout)?;
        if plan.offsets() > 0 {
            let question = format!("Replay up to {} of topic {topic}?", counted(plan.offsets(), "letter"));
            approval.ask(&describe(&plan)?, common.json, question)?;
        }
        let (mut replayed, mut skipped, mut remaining, mut ended) = (0, 0, plan.offsets(), Ok(()));
        if !approval.dry_run {
            let mut replay = admin.replay(plan.clone())?;
            ended = self.send(&mut replay, &mut skipped);
            (replayed, remaining) = (replay.replayed(), replay.remaining());
            // The letters of any records that still wait are not committed, so the next run sends them.
            _ = producer.close(Duration::ZERO);
        }
        let partitions = (0..).zip(&plan.partitions);
        let partitions = partitions.map(|(index, it)| json!({ "partition": index, "from": it.start, "to": it.end }));
        let fields = json!({
            "topic": topic,
            "group": group,
            "partitions": Vec::from_iter(partitions),
            "replayed": replayed,
            "skipped": skipped,
            "remaining": remaining,
        });
        common.print(
            &format!("{} replayed, {skipped} skipped, {remaining} left\n", counted(replayed, "letter")),
            &fields,
        )?;
        ended?;
        ensure!(skipped == 0, "topic {topic} still holds the skipped letters, which no later run will send");
        Ok(())
    }

    /// A signal takes effect between two rounds, when all that has been sent is committed.
    fn send(&self, replay: &mut admin::Replay, skipped: &mut u64) -> Result<()> {
        let (signals, mut progress) = (Signals::listen()?, Progress::start());
        loop {
            progress.show(&format!("{} replayed, {} left", replay.replayed(), replay.remaining()));
            match replay.advance(self.common.timeout) {
                Ok(true) => {}
                Ok(false) => return Ok(()),
                Err(error @ AdminError::NotReplayed { .. }) if self.skip_failed => {
                    say(error);
                    replay.skip();
                    *skipped += 1;
                }
                Err(error @ AdminError::NotReplayed { .. }) => {
                    return Err(anyhow!("{error}; mend that and run again, or give --skip-failed"));
                }
                // The command ends here, and gives up the records that the library would keep trying.
                Err(AdminError::Client(batchling_std::Error::Kept(refusal))) => return Err(anyhow!("{refusal}")),
                Err(error) => return Err(error.into()),
            }
            if let Some(signal) = signals.take() {
                return Err(interrupted(signal, "stopped; the next run carries on from here"));
            }
        }
    }
}

fn describe(plan: &ReplayPlan) -> Result<String> {
    let rows = (0..).zip(&plan.partitions).filter(|(_, range)| !range.is_empty());
    let rows = rows.map(|(partition, range)| [partition, range.start, range.end].map(|number| number.to_string()));
    let start = if plan.is_resumed { "carries on from its offsets" } else { "starts at the oldest letters" };
    Ok(format!("group {:?} {start}\n{}", plan.group, table(["PARTITION", "FROM", "TO"], rows)?))
}
