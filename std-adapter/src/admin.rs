//! An operator's chores: topics, offsets, groups and their lag, and replaying dead letters.
//!
//! ```
//! use batchling_std::admin::Admin;
//! use std::time::Duration;
//!
//! # let cluster = batchling_testkit::Cluster::new(1).with_topic("readings", 2).listen()?;
//! # let address = cluster.bootstrap();
//! let admin = Admin::connect(address)?;
//! assert_eq!(admin.watermarks("readings", Duration::from_secs(30))?, [0..0, 0..0]);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

use std::ops::Range;
use std::time::Duration;

use batchling::admin as core;
pub use batchling::admin::{
    AdminError, Group, GroupPartition, Member, NewTopic, OffsetChange, ReplayPlan, Reset, ResetPlan, ResetTo,
};

use crate::{Error, Producer, Timestamp, consumer};

/// Does an operator's chores over a [`Producer`]'s connections, and keeps that producer running.
///
/// Each call blocks, and tries until its `limit`. [`core`](Self::core) has the same calls, to be awaited.
#[derive(Clone, Debug)]
pub struct Admin {
    core: core::Admin,
    producer: Producer,
}

impl Admin {
    /// Starts with the default connection settings, without waiting for a broker.
    pub fn connect(bootstrap: impl AsRef<str>) -> Result<Self, Error> {
        Ok(Self::new(&Producer::connect(bootstrap)?))
    }

    /// Attaches to `producer`, whose thread, settings and security it shares.
    pub fn new(producer: &Producer) -> Self {
        Self { core: core::Admin::new(producer.core()), producer: producer.clone() }
    }

    /// Creates a topic. Fails with [`AdminError::TopicExists`] only if this call did not make it.
    pub fn create_topic(&self, topic: &NewTopic, limit: Duration) -> Result<(), AdminError> {
        block_on(&self.producer, self.core.create_topic(topic, limit))
    }

    /// Adds partitions to make `total`. It cannot be undone, and most keys then go to another partition than before.
    pub fn grow_topic(&self, topic: &str, total: u32, limit: Duration) -> Result<(), AdminError> {
        block_on(&self.producer, self.core.grow_topic(topic, total, limit))
    }

    /// Deletes a topic and its records. Fails with [`AdminError::UnknownTopic`] only if this call did not delete it.
    pub fn delete_topic(&self, topic: &str, limit: Duration) -> Result<(), AdminError> {
        block_on(&self.producer, self.core.delete_topic(topic, limit))
    }

    /// For each partition from 0, the range of offsets in its log. Open transactions are inside the range.
    pub fn watermarks(&self, topic: &str, limit: Duration) -> Result<Vec<Range<u64>>, AdminError> {
        block_on(&self.producer, self.core.watermarks(topic, limit))
    }

    /// For each partition from 0, the offset of the first record whose timestamp is at least `time`, if it has one.
    pub fn offsets_at(&self, topic: &str, time: Timestamp, limit: Duration) -> Result<Vec<Option<u64>>, AdminError> {
        block_on(&self.producer, self.core.offsets_at(topic, time, limit))
    }

    /// The names of the consumer groups that this user may see, in order.
    pub fn groups(&self, limit: Duration) -> Result<Vec<String>, AdminError> {
        block_on(&self.producer, self.core.groups(limit))
    }

    /// A group's state, members, offsets and lag, under either protocol.
    pub fn group(&self, name: &str, limit: Duration) -> Result<Group, AdminError> {
        block_on(&self.producer, self.core.group(name, limit))
    }

    /// Works out what `reset` would do. Fails with [`AdminError::GroupHasMembers`] while the group has any.
    pub fn plan_reset(&self, reset: &Reset, limit: Duration) -> Result<ResetPlan, AdminError> {
        block_on(&self.producer, self.core.plan_reset(reset, limit))
    }

    /// Commits the plan's offsets, unless the group has members or its offsets have moved since. It is safe to apply
    /// the same plan again after [`AdminError::Unknown`].
    pub fn apply_reset(&self, plan: &ResetPlan, limit: Duration) -> Result<(), AdminError> {
        block_on(&self.producer, self.core.apply_reset(plan, limit))
    }

    /// Finds the letters of the dead-letter `topic` that no replay under `group` has sent. The group must be the
    /// replay's own, and have no members.
    pub fn plan_replay(&self, topic: &str, group: &str, limit: Duration) -> Result<ReplayPlan, AdminError> {
        block_on(&self.producer, self.core.plan_replay(topic, group, limit))
    }

    /// Prepares to send the plan's letters back, without blocking. A consumer's properties do not apply to it.
    pub fn replay(&self, plan: ReplayPlan) -> Result<Replay, AdminError> {
        let core = self.core.replay(plan, |_, subscription| consumer::attach(&self.producer, subscription))?;
        Ok(Replay { core, producer: self.producer.clone() })
    }

    /// The same calls as futures, which are `Send` and run on any executor.
    pub fn core(&self) -> &core::Admin {
        &self.core
    }
}

/// A replay that is under way. A letter's offset is committed only once the broker has acknowledged its record.
#[derive(Debug)]
pub struct Replay {
    core: core::Replay,
    producer: Producer,
}

impl Replay {
    /// Sends up to 1,000 letters, blocks for their acknowledgements, and commits. Gives whether any are left. `limit`
    /// holds for each wait.
    ///
    /// It also commits what has been acknowledged before it fails. It can be called again after a timeout or a refusal.
    /// [`AdminError::NotReplayed`] comes again until the letter is [skipped](Self::skip). A record that ends as
    /// `NotWritten` or `Unknown` ends the replay, and a new plan starts with its letter.
    pub fn advance(&mut self, limit: Duration) -> Result<bool, AdminError> {
        block_on(&self.producer, self.core.advance(limit))
    }

    /// As [`advance`](Self::advance), to be awaited. Dropping the future loses nothing.
    pub fn advance_async(&mut self, limit: Duration) -> impl Future<Output = Result<bool, AdminError>> + Send {
        self.core.advance(limit)
    }

    /// Gives up on the letter that [`AdminError::NotReplayed`] has named. It stays in the dead-letter topic, and no later
    /// replay under this group sends it. After any other result this does nothing.
    pub fn skip(&mut self) {
        self.core.skip();
    }

    /// How many letters have been acknowledged.
    pub fn replayed(&self) -> u64 {
        self.core.replayed()
    }

    /// How many of the plan's [offsets](ReplayPlan::offsets) are left.
    pub fn remaining(&self) -> u64 {
        self.core.remaining()
    }
}

fn block_on<T>(producer: &Producer, call: impl Future<Output = Result<T, AdminError>> + Send) -> Result<T, AdminError> {
    producer.blocker().try_block_on(call).unwrap_or(Err(Error::WouldDeadlock.into()))
}
