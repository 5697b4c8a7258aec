//! A group's committed offsets.

use kafka_protocol::{messages::OffsetCommitRequest, protocol::StrBytes};
use std::{
    collections::BTreeMap,
    time::{Duration, SystemTime},
};

/// Kafka's default `offsets.retention.minutes`.
const RETENTION: Duration = Duration::from_secs(7 * 24 * 60 * 60);

type Partition = (String, i32);

#[derive(Default)]
pub(crate) struct Offsets {
    committed: BTreeMap<Partition, Committed>,
    /// The offsets of each open transaction, by its producer's id.
    pending: BTreeMap<i64, BTreeMap<Partition, i64>>,
}

pub(crate) struct Committed {
    pub offset: i64,
    pub leader_epoch: i32,
    pub metadata: Option<StrBytes>,
    /// It is `None` until the group next sees the time.
    expires_at: Option<SystemTime>,
}

impl Offsets {
    /// Drops the offsets that have expired. None expires while the group has members.
    pub fn advance(&mut self, now: SystemTime, has_members: bool) {
        self.committed.retain(|_, committed| committed.expires_at.is_none_or(|time| time > now));
        for committed in self.committed.values_mut().filter(|it| has_members || it.expires_at.is_none()) {
            committed.expires_at = Some(now + RETENTION);
        }
    }

    pub fn commit(&mut self, request: &OffsetCommitRequest, now: SystemTime) {
        for topic in &request.topics {
            for partition in &topic.partitions {
                let committed = Committed {
                    offset: partition.committed_offset,
                    leader_epoch: partition.committed_leader_epoch,
                    metadata: partition.committed_metadata.clone(),
                    expires_at: Some(now + RETENTION),
                };
                self.committed.insert((topic.name.to_string(), partition.partition_index), committed);
            }
        }
    }

    pub fn get(&self, topic: &str, partition: i32) -> Option<&Committed> {
        self.committed.get(&(topic.into(), partition))
    }

    pub fn partitions(&self) -> impl Iterator<Item = &Partition> {
        self.committed.keys()
    }

    /// Forgets a topic's offsets, as Kafka does when the topic is deleted.
    pub fn forget(&mut self, topic: &str) {
        self.committed.retain(|(name, _), _| name != topic);
    }

    pub fn add_pending(&mut self, producer_id: i64, topic: &str, partition: i32, offset: i64) {
        self.pending.entry(producer_id).or_default().insert((topic.into(), partition), offset);
    }

    pub fn is_pending(&self, topic: &str, partition: i32) -> bool {
        self.pending.values().any(|offsets| offsets.contains_key(&(topic.into(), partition)))
    }

    pub fn end_transaction(&mut self, producer_id: i64, commits: bool) {
        for (partition, offset) in self.pending.remove(&producer_id).into_iter().flatten().filter(|_| commits) {
            self.committed.insert(partition, Committed { offset, leader_epoch: -1, metadata: None, expires_at: None });
        }
    }
}
