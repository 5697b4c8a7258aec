//! Sending dead letters back to where they came from, in rounds that each end with a commit.

use alloc::boxed::Box;
use alloc::collections::{BTreeMap, VecDeque};
use alloc::string::String;
use alloc::vec::Vec;
use core::fmt;
use core::ops::Range;
use core::time::Duration;

use super::call::Call;
use super::committed::{Committed, Coordinator, Offsets};
use super::error::AdminError;
use super::groups::check_is_empty;
use super::letter::Original;
use super::log_offsets::{Lookup, partitions_of, ranges};
use super::view::count_partitions;
use crate::common::errors::ErrorClass;
use crate::kafka::consumer::{Consumer, OwnedRecord, Position, Received, Subscription};
use crate::{Cause, Error, ErrorCode, Producer, Receipt, Record, Topic};

/// The most letters in a round, and so the most that a crash can repeat.
const ROUND_LETTERS: usize = 1000;
/// A wait for letters is broken off this often, to see whether only markers and gaps were left.
const POLL_INTERVAL: Duration = Duration::from_millis(100);
/// A topic that has taken any record is taken to allow one of this size.
const SMALL_RECORD: usize = 512;

/// Which dead letters a replay would send. Making it changes nothing.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ReplayPlan {
    /// The dead-letter topic.
    pub topic: String,
    /// The group whose offsets say how far the topic has been replayed.
    pub group: String,
    /// For each partition from 0, the offsets to replay. Letters that come later are left for the next replay.
    pub partitions: Vec<Range<u64>>,
    /// Whether the group has offsets from an earlier replay.
    pub is_resumed: bool,
}

impl ReplayPlan {
    /// How many offsets there are to replay. Transaction markers and gaps count, so there may be fewer letters.
    pub fn offsets(&self) -> u64 {
        self.partitions.iter().map(|range| range.end.saturating_sub(range.start)).fold(0, u64::saturating_add)
    }

    pub(super) async fn new(call: &mut Call, topic: &str, group: &str) -> Result<Self, AdminError> {
        if group.is_empty() {
            return Err(Error::Config("a replay needs a group to keep its offsets").into());
        }
        let (coordinator, partitions) = (&mut Coordinator::of(group)?, partitions_of(call, topic).await?);
        check_is_empty(call, coordinator).await?;
        let offsets = coordinator.offsets(call).await?;
        let logs = ranges(call, &partitions, Lookup::STABLE_END).await?;
        let is_resumed = logs.keys().any(|tp| offsets.contains_key(tp));
        let partitions = logs.into_iter().map(|(tp, log)| {
            let start = offsets.get(&tp).map_or(log.start, |it| it.offset.max(log.start));
            start..log.end.max(start)
        });
        Ok(Self { topic: topic.into(), group: group.into(), partitions: partitions.collect(), is_resumed })
    }
}

/// A replay that is under way. A letter's offset is committed only once the broker has acknowledged its record.
pub struct Replay {
    consumer: Consumer,
    coordinator: Coordinator,
    /// The start of each range moves up as letters are acknowledged or skipped.
    plan: ReplayPlan,
    /// The ranges as of the last commit.
    committed: Vec<Range<u64>>,
    /// For each partition, whether all of its letters have been read.
    is_read: Vec<bool>,
    /// A letter that has been read, and not yet sent.
    held: Option<OwnedRecord>,
    sent: VecDeque<Sent>,
    destinations: Destinations,
    replayed: u64,
}

struct Sent {
    partition: u32,
    offset: u64,
    /// An error here is final.
    receipt: Result<Receipt, AdminError>,
}

impl Replay {
    pub(super) fn new(
        plan: ReplayPlan,
        attach: impl FnOnce(Subscription) -> Result<Consumer, Error>,
    ) -> Result<Self, AdminError> {
        let mut consumer = attach(Subscription::new(plan.topic.clone()).partitions(0..plan.partitions.len() as u32))?;
        for (partition, range) in (0..).zip(&plan.partitions) {
            match range.is_empty() {
                true => consumer.pause(&plan.topic, partition)?,
                false => consumer.seek(&plan.topic, partition, Position::Offset(range.start))?,
            }
        }
        Ok(Self {
            destinations: Destinations { producer: consumer.producer().clone(), known: BTreeMap::new() },
            consumer,
            coordinator: Coordinator::of(&plan.group)?,
            is_read: plan.partitions.iter().map(Range::is_empty).collect(),
            plan,
            committed: Vec::new(),
            held: None,
            sent: VecDeque::new(),
            replayed: 0,
        })
    }

    /// Sends up to 1,000 letters, waits for their acknowledgements, and commits. Gives whether any are left. `limit`
    /// holds for each wait.
    ///
    /// It also commits what has been acknowledged before it fails. It can be called again after a timeout or a refusal,
    /// and after its future has been dropped. [`AdminError::NotReplayed`] comes again until the letter is
    /// [skipped](Self::skip). A record that ends as `NotWritten` or `Unknown` ends the replay, and a new plan starts with
    /// its letter.
    pub async fn advance(&mut self, limit: Duration) -> Result<bool, AdminError> {
        // The first commit shows that the group takes offsets, before any letter is sent.
        if self.committed.is_empty() {
            self.commit(limit).await?;
        }
        let sent = if self.sent.is_empty() { self.send_round(limit).await } else { Ok(()) };
        let settled = self.settle(limit).await;
        self.commit(limit).await.and(settled).and(sent).map(|()| self.remaining() > 0)
    }

    /// Gives up on the letter that [`AdminError::NotReplayed`] has named. It stays in the dead-letter topic, and no later
    /// replay under this group sends it. After any other result this does nothing.
    pub fn skip(&mut self) {
        if let Some(Sent { receipt: Err(AdminError::NotReplayed { .. }), .. }) = self.sent.front() {
            self.pass_oldest();
        }
    }

    /// How many letters have been acknowledged.
    pub fn replayed(&self) -> u64 {
        self.replayed
    }

    /// How many of the plan's [offsets](ReplayPlan::offsets) are left.
    pub fn remaining(&self) -> u64 {
        self.plan.offsets()
    }

    async fn send_round(&mut self, limit: Duration) -> Result<(), AdminError> {
        while self.sent.len() < ROUND_LETTERS {
            if self.held.is_none() {
                self.held = self.read(limit).await?;
            }
            let Some(letter) = self.held.as_ref().map(OwnedRecord::as_received) else { break };
            let (partition, offset) = (letter.partition(), letter.offset());
            let (receipt, is_risky) = match self.destinations.send(letter, limit).await {
                Ok((receipt, is_risky)) => (Ok(receipt), is_risky),
                Err(error) if is_about_letter(&error) => (Err(not_replayed(partition, offset, error)), true),
                Err(error) => return Err(error),
            };
            self.sent.push_back(Sent { partition, offset, receipt });
            self.held = None;
            // No commit can pass a letter that fails, so the next replay would repeat any that followed it.
            if is_risky {
                break;
            }
        }
        Ok(())
    }

    /// Gives `None` if there are no more letters, or none at once for a round that has begun.
    async fn read(&mut self, limit: Duration) -> Result<Option<OwnedRecord>, Error> {
        let call = Call::new(self.consumer.producer(), limit);
        while self.is_read.contains(&false) {
            match self.consumer.next_within(POLL_INTERVAL).await {
                Ok(Some(letter)) => {
                    let (partition, offset, letter) = (letter.partition(), letter.offset(), letter.detach());
                    self.note_position(partition, offset + 1)?;
                    if self.plan.partitions[partition as usize].contains(&offset) {
                        return Ok(Some(letter));
                    }
                }
                Ok(None) => return Err(Error::Closed),
                Err(error @ Error::TimedOut(_)) => {
                    for partition in 0..self.is_read.len() as u32 {
                        let position = self.consumer.position(&self.plan.topic, partition)?;
                        self.note_position(partition, position.unwrap_or(0))?;
                    }
                    if !self.sent.is_empty() {
                        break;
                    } else if call.time_left().is_zero() && self.is_read.contains(&false) {
                        return Err(call.explain(error));
                    }
                }
                Err(error) => return Err(error),
            }
        }
        Ok(None)
    }

    fn note_position(&mut self, partition: u32, position: u64) -> Result<(), Error> {
        let index = partition as usize;
        if position >= self.plan.partitions[index].end && !self.is_read[index] {
            self.consumer.pause(&self.plan.topic, partition)?;
            self.is_read[index] = true;
        }
        Ok(())
    }

    async fn settle(&mut self, limit: Duration) -> Result<(), AdminError> {
        while let Some(Sent { partition, offset, receipt }) = self.sent.front_mut() {
            match receipt.as_mut().map_err(|error| error.clone())?.within(limit).await.map_err(AdminError::from) {
                Ok(_) => {
                    self.replayed += 1;
                    self.pass_oldest();
                }
                Err(error) if is_about_letter(&error) => {
                    *receipt = Err(not_replayed(*partition, *offset, error));
                    self.destinations.known.clear();
                }
                Err(error @ AdminError::Client(Error::NotWritten(_) | Error::Unknown(_))) => *receipt = Err(error),
                Err(error) => return Err(error),
            }
        }
        if self.held.is_none() {
            let read = self.plan.partitions.iter_mut().zip(&self.is_read).filter(|(_, is_read)| **is_read);
            read.for_each(|(range, _)| range.start = range.end);
        }
        Ok(())
    }

    fn pass_oldest(&mut self) {
        if let Some(Sent { partition, offset, .. }) = self.sent.pop_front() {
            self.plan.partitions[partition as usize].start = offset + 1;
        }
    }

    /// Commits every partition, so that the broker does not expire the offset of a quiet one.
    async fn commit(&mut self, limit: Duration) -> Result<(), AdminError> {
        if self.committed != self.plan.partitions {
            let offsets = Offsets::from_iter((0..).zip(&self.plan.partitions).map(|(partition, range)| {
                ((self.plan.topic.clone(), partition), Committed { offset: range.start, original_count: None })
            }));
            self.coordinator.commit(&mut Call::new(self.consumer.producer(), limit), &offsets).await?;
            self.committed.clone_from(&self.plan.partitions);
        }
        Ok(())
    }
}

impl fmt::Debug for Replay {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Replay").field("left", &self.plan).field("replayed", &self.replayed).finish_non_exhaustive()
    }
}

/// The topics that letters go back to.
struct Destinations {
    producer: Producer,
    known: BTreeMap<String, Destination>,
}

struct Destination {
    topic: Topic,
    partitions: u32,
    /// The size of the largest record that has been sent without a key, and with one.
    largest: [Option<usize>; 2],
}

impl Destinations {
    /// Also gives whether the topic may refuse the record, because it has yet to take one like it.
    async fn send(&mut self, letter: Received<'_>, limit: Duration) -> Result<(Receipt, bool), AdminError> {
        let Original { topic: name, partition, headers } = Original::of(letter).ok_or(AdminError::NoOrigin)?;
        let destination = match self.known.get_mut(name) {
            Some(known) => known,
            None => {
                // A send could have the broker create a topic that was deleted on purpose.
                let partitions = count_partitions(&mut Call::new(&self.producer, limit), name).await?;
                let topic = self.producer.topic(name)?;
                self.known.entry(name.into()).or_insert(Destination { topic, partitions, largest: [None; 2] })
            }
        };
        let (key, value) = (letter.key(), letter.value());
        let partition = partition.filter(|&partition| partition < destination.partitions);
        let record = Record { key, value, partition, ..Record::null() }.headers(&headers);
        let receipt = destination.topic.within(limit).send_tracked(record).await?;

        let fields = headers.iter().flat_map(|it| [Some(it.name.as_bytes()), it.value]).chain([key, value]);
        let size = Some(fields.flatten().map(<[u8]>::len).sum::<usize>().max(SMALL_RECORD));
        let largest = &mut destination.largest[usize::from(key.is_some())];
        let is_risky = size > *largest;
        *largest = size.max(*largest);
        Ok((receipt, is_risky))
    }
}

/// Whether `error` is the letter's own, and not a fault of the link or the cluster.
fn is_about_letter(error: &AdminError) -> bool {
    match error {
        AdminError::NoOrigin | AdminError::UnknownTopic(_) => true,
        AdminError::Client(Error::InvalidTopicName | Error::TooLarge { .. }) => true,
        // Kafka up to 2.3 reports a missing key as a corrupt message.
        AdminError::Client(Error::NotWritten(Cause::Broker(code))) => {
            code.class() == ErrorClass::Content || *code == ErrorCode::CORRUPT_MESSAGE
        }
        _ => false,
    }
}

fn not_replayed(partition: u32, offset: u64, reason: AdminError) -> AdminError {
    AdminError::NotReplayed { partition, offset, reason: Box::new(reason) }
}
