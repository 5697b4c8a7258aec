//! One consumer group: its offsets, and its members under either protocol.
//!
//! All the members of a group must use the same protocol, as on a Kafka whose `group.consumer.migration.policy` is
//! `disabled`.

mod classic;
mod consumer;
mod offsets;

pub(crate) use classic::Progress;
pub(crate) use consumer::Catalog;

use classic::ClassicGroup;
use consumer::ConsumerGroup;
use kafka_protocol::{ResponseError, messages::OffsetCommitRequest};
use offsets::Offsets;
use std::time::{Duration, SystemTime};

#[derive(Default)]
pub(crate) struct Group {
    classic: ClassicGroup,
    consumer: ConsumerGroup,
    pub offsets: Offsets,
}

/// Who a request says that it is from.
#[derive(Clone, Copy)]
pub(crate) struct Sender<'a> {
    pub member_id: &'a str,
    pub instance_id: Option<&'a str>,
    /// The generation, or the member epoch.
    pub generation: i32,
}

impl Group {
    /// Drops the offsets that have expired and the members that have gone silent, and ends a join that is over.
    pub fn advance(&mut self, now: SystemTime) {
        self.offsets.advance(now, !self.member_ids().is_empty());
        self.classic.advance(now);
        self.consumer.advance(now);
    }

    pub fn classic(&mut self) -> Result<&mut ClassicGroup, ResponseError> {
        let is_free = self.consumer.member_ids().next().is_none();
        is_free.then_some(&mut self.classic).ok_or(ResponseError::InconsistentGroupProtocol)
    }

    pub fn consumer(&mut self) -> Result<&mut ConsumerGroup, ResponseError> {
        let is_free = self.classic.member_ids().next().is_none();
        is_free.then_some(&mut self.consumer).ok_or(ResponseError::GroupIdNotFound)
    }

    pub fn commit(
        &mut self,
        request: &OffsetCommitRequest,
        version: i16,
        now: SystemTime,
    ) -> Result<(), ResponseError> {
        let (member_id, instance_id) = (&*request.member_id, request.group_instance_id.as_deref());
        self.check_commit(Sender { member_id, instance_id, generation: request.generation_id_or_member_epoch }, now)?;
        if version < 9 && self.classic().is_err() {
            return Err(ResponseError::UnsupportedVersion);
        }
        self.offsets.commit(request, now);
        Ok(())
    }

    /// Whether `sender` may commit offsets now.
    pub fn check_commit(&mut self, sender: Sender<'_>, now: SystemTime) -> Result<(), ResponseError> {
        match self.classic() {
            Ok(classic) => classic.check_commit(sender, now),
            Err(_) => self.consumer.check_commit(sender),
        }
    }

    pub fn committed(&self, topic: &str, partition: i32) -> Option<i64> {
        self.offsets.get(topic, partition).map(|committed| committed.offset)
    }

    pub fn member_ids(&self) -> Vec<String> {
        self.classic.member_ids().chain(self.consumer.member_ids()).cloned().collect()
    }

    /// Whether a broker would know of the group. The test kit makes an entry for any that is asked about.
    pub fn exists(&self) -> bool {
        self.rebalances() > 0 || self.offsets.partitions().next().is_some() || !self.member_ids().is_empty()
    }

    /// How often the partitions have been shared out.
    pub fn rebalances(&self) -> i32 {
        self.classic.generation + self.consumer.epoch
    }
}

fn millis(millis: i32) -> Duration {
    Duration::from_millis(millis.max(0) as u64)
}
