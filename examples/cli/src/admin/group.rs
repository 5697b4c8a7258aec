//! `batchling group`: groups with their lag.

use anyhow::{Result, ensure};
use batchling_std::admin::{self, AdminError, GroupPartition, Member};
use batchling_std::consumer::GroupProtocol;
use serde_json::{Value, json};

use super::Common;
use super::progress::Progress;
use super::report::{or_dash, table};
use super::reset::Reset;
use crate::console::{counted, say};

#[derive(clap::Subcommand)]
pub enum Group {
    /// List the consumer groups, each with its state, members and lag
    List(Common),
    /// Show a group's offset, lag and member in each partition
    Show {
        /// The group
        #[arg(short = 'G', long)]
        group: String,

        #[command(flatten)]
        common: Common,
    },
    Reset(Reset),
}

impl Group {
    pub fn run(self) -> Result<()> {
        match self {
            Self::List(common) => list(&common),
            Self::Show { group, common } => show(&group, &common),
            Self::Reset(command) => command.run(),
        }
    }
}

fn list(common: &Common) -> Result<()> {
    let admin = common.connect()?;
    let (names, mut groups, mut refused) = (admin.groups(common.timeout)?, Vec::new(), 0);
    let mut progress = Progress::start();
    for (done, name) in names.iter().enumerate() {
        progress.show(&format!("{done} of {}", counted(names.len() as u64, "group")));
        match admin.group(name, common.timeout) {
            // It has expired since the list was made.
            Err(AdminError::UnknownGroup(_)) => {}
            Err(refusal @ AdminError::Refused { .. }) => {
                say(refusal);
                refused += 1;
            }
            group => groups.push(group?),
        }
    }
    drop(progress);
    groups.iter().for_each(warn_of_unknown_ends);
    common.print(&summary(&groups)?, &json!({ "groups": Vec::from_iter(groups.iter().map(to_json)) }))?;
    ensure!(refused == 0, "the list lacks {}", counted(refused, "group"));
    Ok(())
}

fn show(name: &str, common: &Common) -> Result<()> {
    let group = common.connect()?.group(name, common.timeout)?;
    warn_of_unknown_ends(&group);
    let partitions = group.partitions.iter().map(|it @ GroupPartition { topic, partition, committed, end, .. }| {
        let member = it.member.map(|index| &group.members[index].id);
        [topic.clone(), partition.to_string(), or_dash(*committed), or_dash(*end), or_dash(it.lag()), or_dash(member)]
    });
    let mut tables = vec![
        summary(std::slice::from_ref(&group))?,
        table(["TOPIC", "PARTITION", "COMMITTED", "END", "LAG", "MEMBER"], partitions)?,
    ];
    if !group.members.is_empty() {
        let members = group.members.iter().map(|Member { id, instance_id, client_id, host, .. }| {
            [id.clone(), or_dash(instance_id.as_ref()), client_id.clone(), host.clone()]
        });
        tables.push(table(["MEMBER", "INSTANCE", "CLIENT", "HOST"], members)?);
    }
    common.print(&tables.join("\n"), &to_json(&group))
}

fn warn_of_unknown_ends(group: &admin::Group) {
    let unknown = group.partitions.iter().filter(|it| it.committed.is_some() && it.end.is_none()).count();
    if unknown > 0 {
        let (name, partitions) = (&group.name, counted(unknown as u64, "partition"));
        say(format_args!("the lag of group {name:?} leaves out {partitions}: gone, forbidden or without a leader"));
    }
}

fn summary(groups: &[admin::Group]) -> Result<String> {
    let rows = groups.iter().map(|group @ admin::Group { name, state, members, .. }| {
        [name.clone(), protocol(group).into(), state.clone(), members.len().to_string(), or_dash(group.lag())]
    });
    table(["GROUP", "PROTOCOL", "STATE", "MEMBERS", "LAG"], rows)
}

fn protocol(group: &admin::Group) -> &'static str {
    if group.protocol == GroupProtocol::Classic { "classic" } else { "consumer" }
}

fn to_json(group: &admin::Group) -> Value {
    let members = group.members.iter().map(|Member { id, instance_id, client_id, host, .. }| {
        json!({ "id": id, "instance_id": instance_id, "client_id": client_id, "host": host })
    });
    let partitions = group.partitions.iter().map(|it| {
        json!({
            "topic": it.topic,
            "partition": it.partition,
            "committed": it.committed,
            "end": it.end,
            "lag": it.lag(),
            "member": it.member.map(|index| &group.members[index].id),
        })
    });
    json!({
        "group": group.name,
        "protocol": protocol(group),
        "state": group.state,
        "lag": group.lag(),
        "members": Vec::from_iter(members),
        "partitions": Vec::from_iter(partitions),
    })
}
