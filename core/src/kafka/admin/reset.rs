//! Moving a group's offsets: first a plan, and then the commit.

use alloc::collections::{BTreeMap, BTreeSet};
use alloc::string::String;
use alloc::vec::Vec;
use core::ops::Range;

use super::call::Call;
use super::committed::{Committed, Coordinator, Offsets};
use super::error::AdminError;
use super::groups::check_is_empty;
use super::log_offsets::{Lookup, TopicPartition, partitions_of, ranges};
use super::view::check_topic_name;
use crate::{Error, Timestamp};

/// Where a [`Reset`] moves offsets to. An offset that would lie outside its log goes to the nearer end.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ResetTo {
    /// The oldest record that is kept.
    Earliest,
    /// After the newest record.
    Latest,
    /// The first record whose timestamp is at least this, or the end of the log if there is none.
    Time(Timestamp),
    /// This offset.
    Offset(u64),
    /// So far from the group's offset: back if it is negative. A partition without an offset is left alone.
    Shift(i64),
}

/// Which of a group's offsets to move, and where to. It covers no partition until some are added.
#[derive(Clone, Debug)]
#[must_use]
pub struct Reset {
    group: String,
    to: ResetTo,
    has_all_topics: bool,
    topics: BTreeSet<String>,
    partitions: BTreeSet<TopicPartition>,
}

/// What a reset would do. Making it changes nothing.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ResetPlan {
    /// The group's name.
    pub group: String,
    /// The changes, by topic and partition.
    pub changes: Vec<OffsetChange>,
}

/// What a reset would do in one partition.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct OffsetChange {
    /// The topic's name.
    pub topic: String,
    /// The partition.
    pub partition: u32,
    /// The group's offset now, if it has one.
    pub from: Option<u64>,
    /// Its new offset.
    pub to: u64,
    /// The offsets in the partition's log.
    pub log: Range<u64>,
    /// Whether the offset that was asked for lies outside the log.
    pub is_clamped: bool,
}

impl Reset {
    /// A reset of this group, which need not exist yet.
    pub fn new(group: impl Into<String>, to: ResetTo) -> Self {
        Self { group: group.into(), to, has_all_topics: false, topics: BTreeSet::new(), partitions: BTreeSet::new() }
    }

    /// Adds every partition of each topic in which the group has an offset.
    pub fn all_topics(self) -> Self {
        Self { has_all_topics: true, ..self }
    }

    /// Adds every partition of a topic.
    pub fn topic(mut self, topic: impl Into<String>) -> Self {
        self.topics.insert(topic.into());
        self
    }

    /// Adds one partition.
    pub fn partition(mut self, topic: impl Into<String>, partition: u32) -> Self {
        self.partitions.insert((topic.into(), partition));
        self
    }

    pub(super) async fn plan(&self, call: &mut Call) -> Result<ResetPlan, AdminError> {
        if self.group.is_empty() || !self.has_all_topics && self.topics.is_empty() && self.partitions.is_empty() {
            return Err(Error::Config("a reset needs a group, and at least one topic or partition").into());
        }
        self.topics.iter().chain(self.partitions.iter().map(|tp| &tp.0)).try_for_each(|it| check_topic_name(it))?;
        let coordinator = &mut Coordinator::of(&self.group)?;
        check_is_empty(call, coordinator).await?;
        let offsets = coordinator.offsets(call).await?;
        let partitions = self.partitions(call, &offsets).await?;
        let logs = ranges(call, &partitions, Lookup::END).await?;
        // The ends are read first, so that a record which comes in between is not skipped.
        let at_time = match self.to {
            ResetTo::Time(time) => Lookup::at(time.0).run(call, partitions).await?,
            _ => BTreeMap::new(),
        };
        let changes = Vec::from_iter(logs.into_iter().filter_map(|(tp, log)| {
            let from = offsets.get(&tp).map(|it| it.offset);
            let wanted = match self.to {
                ResetTo::Earliest => log.start.into(),
                ResetTo::Latest => log.end.into(),
                ResetTo::Time(_) => at_time.get(&tp).map_or(log.end, |&offset| offset.min(log.end)).into(),
                ResetTo::Offset(offset) => offset.into(),
                ResetTo::Shift(distance) => i128::from(from?) + i128::from(distance),
            };
            let to = wanted.clamp(log.start.into(), log.end.into());
            Some(OffsetChange { topic: tp.0, partition: tp.1, from, to: to as u64, log, is_clamped: to != wanted })
        }));
        if changes.is_empty() {
            return Err(AdminError::NoOffsets(self.group.clone()));
        }
        Ok(ResetPlan { group: self.group.clone(), changes })
    }

    async fn partitions(&self, call: &mut Call, offsets: &Offsets) -> Result<BTreeSet<TopicPartition>, AdminError> {
        let (mut topics, mut partitions) = (self.topics.clone(), self.partitions.clone());
        if self.has_all_topics {
            topics.extend(offsets.keys().map(|tp| tp.0.clone()));
        }
        for topic in topics {
            match partitions_of(call, &topic).await {
                // A group's offsets can outlast their topic.
                Err(AdminError::UnknownTopic(_)) if !self.topics.contains(&topic) => {}
                found => partitions.extend(found?),
            }
        }
        Ok(partitions)
    }
}

impl ResetPlan {
    pub(super) async fn apply(&self, call: &mut Call) -> Result<(), AdminError> {
        let coordinator = &mut Coordinator::of(&self.group)?;
        check_is_empty(call, coordinator).await?;
        let (old, mut new) = (coordinator.offsets(call).await?, Offsets::new());
        for change in &self.changes {
            let tp = (change.topic.clone(), change.partition);
            let current = old.get(&tp);
            // An earlier attempt at this plan may have moved the offset already.
            if ![change.from, Some(change.to)].contains(&current.map(|it| it.offset)) {
                return Err(AdminError::PlanOutdated(self.group.clone()));
            }
            new.insert(tp, Committed { offset: change.to, original_count: current.and_then(|it| it.original_count) });
        }
        coordinator.commit(call, &new).await
    }
}
