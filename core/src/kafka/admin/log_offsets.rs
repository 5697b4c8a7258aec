//! Asking the leaders of many partitions for offsets in their logs.

use alloc::collections::{BTreeMap, BTreeSet};
use alloc::string::String;
use alloc::vec::Vec;
use core::ops::Range;

use super::call::Call;
use super::error::AdminError;
use super::exchange::Request;
use super::view::{View, count_partitions};
use crate::common::codec::Writer;
use crate::kafka::wire::consumer::list_offsets::{self, EARLIEST, LATEST};
use crate::kafka::wire::consumer::topic_list::{Event, TopicList};
use crate::kafka::wire::{Api, Decoder};
use crate::{Error, ErrorCode};

pub(super) type TopicPartition = (String, u32);

/// What to ask of each partition.
#[derive(Clone, Copy)]
pub(super) struct Lookup {
    timestamp: i64,
    read_committed: bool,
    /// A partition that is gone, forbidden or without a leader is left out. Otherwise it fails the call.
    is_optional: bool,
}

impl Lookup {
    pub const END: Self = Self::at(LATEST);
    /// Where a log ends for a reader that waits for open transactions.
    pub const STABLE_END: Self = Self { read_committed: true, ..Self::END };
    pub const END_IF_KNOWN: Self = Self { is_optional: true, ..Self::END };

    pub const fn at(timestamp: i64) -> Self {
        Self { timestamp, read_committed: false, is_optional: false }
    }

    /// Gives the offsets. A partition that has no record from the time on is left out.
    pub async fn run(
        self,
        call: &mut Call,
        mut wanted: BTreeSet<TopicPartition>,
    ) -> Result<BTreeMap<TopicPartition, u64>, AdminError> {
        let mut found = BTreeMap::new();
        while !wanted.is_empty() {
            let topics = Vec::from_iter(BTreeSet::from_iter(wanted.iter().map(|(topic, _)| topic.as_str())));
            let view = View::of(call, &topics).await?;
            let by_leader = self.sort_by_leader(call, &view, &mut wanted)?;
            for (broker, partitions) in view.brokers.iter().filter_map(|it| Some((it, by_leader.get(&it.id)?))) {
                let request = Request::new(&[list_offsets::API], |out, api| {
                    list_offsets::write_start(out, self.read_committed);
                    write_partitions(out, api, partitions, |out, _| list_offsets::write_partition(out, self.timestamp));
                });
                for (tp, code, offset) in call.ask(Some(broker), &request, read).await?.unwrap_or_default() {
                    // A time may have no offset, but a log always has a start and an end.
                    if code == ErrorCode::NONE && (offset >= 0 || self.timestamp >= 0) {
                        found.extend(wanted.take(&tp).zip(u64::try_from(offset).ok()));
                    } else if !call.retries_after(code.or_leader_not_available()) {
                        self.is_optional.then_some(()).ok_or_else(|| AdminError::of_topic(&tp.0, code, ""))?;
                        wanted.remove(&tp);
                    }
                }
            }
            if !wanted.is_empty() {
                call.pause().await?;
            }
        }
        Ok(found)
    }

    fn sort_by_leader(
        self,
        call: &mut Call,
        view: &View,
        wanted: &mut BTreeSet<TopicPartition>,
    ) -> Result<BTreeMap<i32, Vec<TopicPartition>>, AdminError> {
        let mut by_leader = BTreeMap::<_, Vec<_>>::new();
        for tp in wanted.clone() {
            let leader = view.topic(&tp.0).and_then(|topic| {
                let (partition, count) = (tp.1, topic.leaders.len().min(u16::MAX.into()) as u32);
                let leader = topic.leaders.get(partition as usize).filter(|_| partition < count);
                Ok(*leader.ok_or(Error::NoSuchPartition { partition, count })?)
            });
            match leader {
                Ok(leader) if view.brokers.iter().any(|it| it.id == leader) => {
                    by_leader.entry(leader).or_default().push(tp)
                }
                _ if self.is_optional => _ = wanted.remove(&tp),
                Ok(_) => _ = call.retries_after(ErrorCode::LEADER_NOT_AVAILABLE),
                Err(error) => return Err(error),
            }
        }
        Ok(by_leader)
    }
}

/// The range of offsets in each log, up to where `end` says.
pub(super) async fn ranges(
    call: &mut Call,
    partitions: &BTreeSet<TopicPartition>,
    end: Lookup,
) -> Result<BTreeMap<TopicPartition, Range<u64>>, AdminError> {
    let starts = Lookup::at(EARLIEST).run(call, partitions.clone()).await?;
    let ends = end.run(call, partitions.clone()).await?;
    Ok(starts.into_iter().zip(ends.into_values()).map(|((tp, start), end)| (tp, start..end.max(start))).collect())
}

pub(super) async fn partitions_of(call: &mut Call, topic: &str) -> Result<BTreeSet<TopicPartition>, AdminError> {
    Ok((0..count_partitions(call, topic).await?).map(|partition| (topic.into(), partition)).collect())
}

/// Writes a list of topics. `write_fields` writes what follows each partition's index. The partitions are sorted.
pub(super) fn write_partitions(
    out: &mut Writer<'_>,
    api: Api,
    partitions: &[TopicPartition],
    write_fields: impl Fn(&mut Writer<'_>, &TopicPartition),
) {
    let mut topics = TopicList::begin(out, api);
    for of_topic in partitions.chunk_by(|a, b| a.0 == b.0) {
        let mut list = topics.begin_topic(out, &of_topic[0].0);
        for tp in of_topic {
            list.add(out, tp.1 as u16, |out| {
                write_fields(out, tp);
                true
            });
        }
        topics.end_topic(out, list);
    }
    topics.end(out);
}

/// Reads a whole reply that lists topics. Gives its status, and has `take` take each partition with its topic's name.
pub(super) fn read_partitions<'a, P>(
    reply: &mut Decoder<'a>,
    read: fn(&mut Decoder<'a>) -> Option<Event<'a, P>>,
    mut take: impl FnMut(&str, P) -> Option<()>,
) -> Option<ErrorCode> {
    let (mut topic, mut status) = ("", ErrorCode::NONE);
    while let Some(event) = read(reply) {
        match event {
            // Each partition keeps a copy of the name, so a long one would multiply the reply's size.
            Event::Topic { name } => topic = str::from_utf8(name).ok().filter(|name| name.len() <= u8::MAX.into())?,
            Event::Partition(partition) => take(topic, partition)?,
            Event::Status(code) => status = code,
            Event::Throttle(_) | Event::TopicUuid(_) => {}
        }
    }
    reply.is_finished().then_some(status)
}

fn read(reply: &mut Decoder<'_>) -> Option<Vec<(TopicPartition, ErrorCode, i64)>> {
    let mut found = Vec::new();
    read_partitions(reply, list_offsets::read, |topic, list_offsets::Partition { index, code, offset, .. }| {
        found.push(((topic.into(), index.try_into().ok()?), code, offset));
        Some(())
    })?;
    Some(found)
}
