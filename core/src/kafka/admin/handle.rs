//! The handle that callers do chores with.

use alloc::string::String;
use alloc::vec::Vec;
use core::ops::Range;
use core::time::Duration;

use super::call::Call;
use super::error::AdminError;
use super::groups::{self, Group};
use super::log_offsets::{Lookup, partitions_of, ranges};
use super::replay::{Replay, ReplayPlan};
use super::reset::{Reset, ResetPlan};
use super::topics::{self, NewTopic};
use crate::common::linked;
use crate::kafka::consumer::{Consumer, Subscription};
use crate::{Error, Producer, Timestamp};

/// Does an operator's chores over a producer's connections. Each call tries until its `limit`.
///
/// A call whose future is dropped sends nothing more. A change that it has asked for already may still be made.
#[derive(Clone, Debug)]
pub struct Admin {
    producer: Producer,
}

impl Admin {
    /// Attaches to `producer`. Nothing is asked of the cluster yet.
    pub fn new(producer: &Producer) -> Self {
        linked::READERS.link();
        Self { producer: producer.clone() }
    }

    /// Creates a topic. Fails with [`AdminError::TopicExists`] only if this call did not make it.
    pub async fn create_topic(&self, topic: &NewTopic, limit: Duration) -> Result<(), AdminError> {
        let call = &mut self.call(limit);
        let result = topics::create(call, topic).await;
        call.conclude(result)
    }

    /// Adds partitions to make `total`. It cannot be undone, and most keys then go to another partition than before.
    pub async fn grow_topic(&self, topic: &str, total: u32, limit: Duration) -> Result<(), AdminError> {
        let call = &mut self.call(limit);
        let result = topics::grow(call, topic, total).await;
        call.conclude(result)
    }

    /// Deletes a topic and its records. Fails with [`AdminError::UnknownTopic`] only if this call did not delete it.
    pub async fn delete_topic(&self, topic: &str, limit: Duration) -> Result<(), AdminError> {
        let call = &mut self.call(limit);
        let result = topics::delete(call, topic).await;
        call.conclude(result)
    }

    /// For each partition from 0, the range of offsets in its log. Open transactions are inside the range.
    pub async fn watermarks(&self, topic: &str, limit: Duration) -> Result<Vec<Range<u64>>, AdminError> {
        let call = &mut self.call(limit);
        let partitions = partitions_of(call, topic).await?;
        Ok(ranges(call, &partitions, Lookup::END).await?.into_values().collect())
    }

    /// For each partition from 0, the offset of the first record whose timestamp is at least `time`, if it has one.
    pub async fn offsets_at(
        &self,
        topic: &str,
        time: Timestamp,
        limit: Duration,
    ) -> Result<Vec<Option<u64>>, AdminError> {
        let call = &mut self.call(limit);
        let partitions = partitions_of(call, topic).await?;
        let found = Lookup::at(time.0).run(call, partitions.clone()).await?;
        Ok(partitions.iter().map(|tp| found.get(tp).copied()).collect())
    }

    /// The names of the consumer groups that this user may see, in order.
    pub async fn groups(&self, limit: Duration) -> Result<Vec<String>, AdminError> {
        groups::list(&mut self.call(limit)).await
    }

    /// A group's state, members, offsets and lag, under either protocol.
    pub async fn group(&self, name: &str, limit: Duration) -> Result<Group, AdminError> {
        groups::describe(&mut self.call(limit), name).await
    }

    /// Works out what `reset` would do. Fails with [`AdminError::GroupHasMembers`] while the group has any.
    pub async fn plan_reset(&self, reset: &Reset, limit: Duration) -> Result<ResetPlan, AdminError> {
        reset.plan(&mut self.call(limit)).await
    }

    /// Commits the plan's offsets, unless the group has members or its offsets have moved since. It is safe to apply
    /// the same plan again after [`AdminError::Unknown`].
    pub async fn apply_reset(&self, plan: &ResetPlan, limit: Duration) -> Result<(), AdminError> {
        let call = &mut self.call(limit);
        let result = plan.apply(call).await;
        call.conclude(result)
    }

    /// Finds the letters of the dead-letter `topic` that no replay under `group` has sent. The group must be the
    /// replay's own, and have no members.
    pub async fn plan_replay(&self, topic: &str, group: &str, limit: Duration) -> Result<ReplayPlan, AdminError> {
        ReplayPlan::new(&mut self.call(limit), topic, group).await
    }

    /// Prepares to send the plan's letters back. `attach` makes the consumer that reads them, as
    /// [`Consumer::with_heap`] does.
    pub fn replay(
        &self,
        plan: ReplayPlan,
        attach: impl FnOnce(&Producer, Subscription) -> Result<Consumer, Error>,
    ) -> Result<Replay, AdminError> {
        Replay::new(plan, |subscription| attach(&self.producer, subscription))
    }

    fn call(&self, limit: Duration) -> Call {
        Call::new(&self.producer, limit)
    }
}
