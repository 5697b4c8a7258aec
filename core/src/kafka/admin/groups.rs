//! Listing groups, and describing one with its lag.

use alloc::collections::{BTreeMap, BTreeSet};
use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;

use super::call::Call;
use super::committed::Coordinator;
use super::error::AdminError;
use super::exchange::Request;
use super::log_offsets::Lookup;
use super::view::View;
use crate::ErrorCode;
use crate::kafka::consumer::GroupProtocol;
use crate::kafka::topic_registry::is_topic_name;
use crate::kafka::wire::Decoder;
use crate::kafka::wire::admin::{DescribedGroup, DescribedMember};
use crate::kafka::wire::admin::{consumer_group_describe, describe_groups, list_groups};

/// A consumer group, with its members and its lag.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Group {
    /// Its name.
    pub name: String,
    /// Its protocol. A group that only keeps offsets counts as classic.
    pub protocol: GroupProtocol,
    /// Its state in the coordinator's word, such as `Stable` or `Empty`.
    pub state: String,
    /// Its members, by id.
    pub members: Vec<Member>,
    /// Each partition that has an offset or a member, by topic and number.
    pub partitions: Vec<GroupPartition>,
}

/// A member of a [`Group`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Member {
    /// Its id in the group.
    pub id: String,
    /// Its `group.instance.id`, if it is static.
    pub instance_id: Option<String>,
    /// Its `client.id`.
    pub client_id: String,
    /// Its address, as the coordinator sees it.
    pub host: String,
}

/// How far a [`Group`] has come in one partition.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct GroupPartition {
    /// The topic's name.
    pub topic: String,
    /// The partition.
    pub partition: u32,
    /// The group's offset, if it has committed one.
    pub committed: Option<u64>,
    /// Where the log ends, unless the partition is gone, forbidden or without a leader.
    pub end: Option<u64>,
    /// The index in [`Group::members`] of the member that reads it.
    pub member: Option<usize>,
}

impl Group {
    /// The sum of the partitions' lags, if any is known.
    pub fn lag(&self) -> Option<u64> {
        self.partitions.iter().filter_map(GroupPartition::lag).reduce(u64::saturating_add)
    }
}

impl GroupPartition {
    /// The offsets from [`committed`](Self::committed) to [`end`](Self::end), if both are known.
    pub fn lag(&self) -> Option<u64> {
        Some(self.end?.saturating_sub(self.committed?))
    }
}

/// Each broker lists its own groups. A list without one broker's would mislead, so this waits for them all.
pub(super) async fn list(call: &mut Call) -> Result<Vec<String>, AdminError> {
    let request = Request::new(&[list_groups::API], |_, _| {});
    loop {
        let (brokers, mut names, mut answered) = (View::of(call, &[]).await?.brokers, BTreeSet::new(), 0);
        for broker in &brokers {
            match call.ask(Some(broker), &request, list_groups::read).await? {
                Some((ErrorCode::NONE, groups)) => names.extend(groups),
                Some((code, _)) if !call.retries_after(code) => {
                    return Err(AdminError::refused(format!("the groups of broker {}", broker.id), code, ""));
                }
                _ => break,
            }
            answered += 1;
        }
        if answered == brokers.len() {
            return Ok(names.into_iter().collect());
        }
        call.pause().await?;
    }
}

pub(super) async fn describe(call: &mut Call, name: &str) -> Result<Group, AdminError> {
    let coordinator = &mut Coordinator::of(name)?;
    let (protocol, DescribedGroup { state, mut members, .. }) = membership(call, coordinator).await?;
    let offsets = coordinator.offsets(call).await?;
    if state == describe_groups::DEAD && offsets.is_empty() {
        return Err(AdminError::UnknownGroup(name.into()));
    }
    members.sort_unstable_by(|a, b| a.id.cmp(&b.id));
    let mut readers = BTreeMap::from_iter(offsets.keys().map(|tp| (tp.clone(), None)));
    for (index, member) in members.iter().enumerate() {
        for (topic, partitions) in member.partitions.iter().filter(|(topic, _)| is_topic_name(topic)) {
            let partitions = partitions.iter().filter_map(|&partition| partition.try_into().ok());
            readers.extend(partitions.map(|partition| ((topic.clone(), partition), Some(index))));
        }
    }
    // The ends are read after the offsets, so that none lies before its offset.
    let ends = Lookup::END_IF_KNOWN.run(call, readers.keys().cloned().collect()).await?;
    let partitions = readers.into_iter().map(|(tp, member)| {
        let (committed, end) = (offsets.get(&tp).map(|it| it.offset), ends.get(&tp).copied());
        GroupPartition { topic: tp.0, partition: tp.1, committed, end, member }
    });
    let members = members.into_iter().map(|DescribedMember { id, instance_id, client_id, host, .. }| Member {
        id,
        instance_id: Some(instance_id).filter(|id| !id.is_empty()),
        client_id,
        host,
    });
    Ok(Group { name: name.into(), protocol, state, members: members.collect(), partitions: partitions.collect() })
}

pub(super) async fn check_is_empty(call: &mut Call, coordinator: &mut Coordinator) -> Result<(), AdminError> {
    let (_, DescribedGroup { members, .. }) = membership(call, coordinator).await?;
    if members.is_empty() { Ok(()) } else { Err(AdminError::GroupHasMembers(coordinator.group.clone())) }
}

/// The classic request calls a group of the other protocol dead, so it comes second.
async fn membership(
    call: &mut Call,
    coordinator: &mut Coordinator,
) -> Result<(GroupProtocol, DescribedGroup), AdminError> {
    let name = coordinator.group.clone();
    let with_code = |group: DescribedGroup| (group.code, group);
    let request = Request::new(&[consumer_group_describe::API], |out, _| consumer_group_describe::write(out, &name));
    let read = |reply: &mut Decoder<'_>| consumer_group_describe::read(reply).map(with_code);
    match coordinator.ask(call, &request, read).await {
        Ok((ErrorCode::NONE, group)) => return Ok((GroupProtocol::Consumer, group)),
        Ok((ErrorCode::GROUP_ID_NOT_FOUND | ErrorCode::UNSUPPORTED_VERSION, _)) => {}
        Ok((code, _)) => return Err(AdminError::of_group(&name, code)),
        Err(error) if error == AdminError::UNSUPPORTED => {}
        Err(error) => return Err(error),
    }
    let versions = [describe_groups::V4, describe_groups::V2];
    let request = Request::new(&versions, |out, api| describe_groups::write(out, api, &name));
    match coordinator.ask(call, &request, |reply| describe_groups::read(reply).map(with_code)).await? {
        (ErrorCode::NONE, group) => Ok((GroupProtocol::Classic, group)),
        (code, _) => Err(AdminError::of_group(&name, code)),
    }
}
