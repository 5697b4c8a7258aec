//! Routing the spool's records: the step from *stored* to *routed*.
//!
//! The reader goes through the runs in order, and copies each record to its partition's waiting batch. Normally it stops
//! at a record that has no room. If that record's partition or topic is failing, the reader passes it over.

use super::cursor::Cursor;
use super::state::{PARTITION_LEN, TOPIC_LEN};
use crate::common::spool::{Journal, Ordinal, StoredRun};
use crate::common::storage::Queue;
use crate::common::time::Span;
use crate::kafka::accumulator::{Batch, BatchState, Clock, Doubt, Entry, Mark, TopicPartition};
use crate::kafka::client::Client;
use crate::kafka::partitioner::Route;
use crate::kafka::sender::lane::{Health, StoredRouting};
use crate::kafka::sender::partition::Partition;
use crate::kafka::sender::pipeline::Pipeline;
use crate::kafka::sender::queues::Queues;
use crate::kafka::sender::reserve::RecordCopy;
use crate::kafka::sender::topic::{BACKLOG, Slot};
use crate::kafka::wire::batch::NO_TIMESTAMP;
use crate::kafka::wire::record::Prefix;
use crate::{Bytes, Cause, ErrorCode, Instant, Timestamp};

/// A record's body has at least the lengths of its key and its value, and its count of headers.
const MIN_BODY_LEN: usize = 3;
/// In a small pool, keyless records stay with one partition for two to the power of this many. Otherwise each batch
/// would get one record.
const SMALL_POOL_STAY: u8 = 5;

/// A run that is in the pool, from the tail or from the storage.
pub(super) struct Run<'a> {
    pub topic: u16,
    pub first: Ordinal,
    pub end: Ordinal,
    pub clock: Clock,
    pub base_time: i64,
    /// When its first record was accepted, on the monotonic clock. It is negative for an earlier boot.
    pub accepted_at: Option<i64>,
    pub records: Bytes<'a>,
}

impl<'a> Run<'a> {
    pub fn in_tail(run: &'a Batch) -> Self {
        let first = run.stored_at.ordinal;
        Self {
            topic: run.tp.topic(),
            first,
            end: first + run.count.into(),
            clock: run.clock,
            base_time: run.base_time,
            accepted_at: Some(run.mark.opened.as_millis() as i64),
            records: run.records(),
        }
    }

    pub fn stored(run: &'a StoredRun, topic: u16, wall_origin: Option<Timestamp>) -> Self {
        let clock = match run.head.is_undated {
            _ if run.is_timeless => Clock::None,
            true => Clock::Uptime,
            false => Clock::Wall,
        };
        let (accepted_at, records) = (run.accepted_at(wall_origin), run.records.view(run.len));
        Self { topic, first: run.first, end: run.end, clock, base_time: run.head.base_time, accepted_at, records }
    }
}

/// Why the reader has stopped inside a run.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Stop {
    /// The next record needs pages, or a place in the state.
    Room,
    /// It waits for metadata, a slot, a link, or the batches ahead of it.
    Other,
    /// The rest of the run is not records.
    Malformed,
}

pub(super) struct Reader<'a> {
    pub cursor: &'a mut Cursor,
    pub journal: &'a mut Journal,
    pub pipeline: &'a mut Pipeline,
    pub queues: &'a mut Queues,
    pub client: &'a mut Client,
}

/// One record of a run.
#[derive(Clone, Copy)]
struct Stored<'a> {
    topic: u16,
    ordinal: Ordinal,
    entry: Entry,
    mark: Mark,
    body: Bytes<'a>,
    /// Why it must fail and not be sent, if it must.
    fails_with: Option<Cause>,
}

impl Reader<'_> {
    /// Reads `run` from the cursor on.
    pub fn read(&mut self, run: &Run<'_>) -> Result<(), Stop> {
        let now = self.client.now();
        let opened = run.accepted_at.map_or(now, |accepted| Instant::from_millis(accepted.max(0) as u64).min(now));
        let (mark, fails_with) = (Mark::new(opened, 0), self.failure_of(run));
        let mut records = run.records;
        records.split_to(self.cursor.offset as usize);
        let mut ordinal = if self.cursor.offset == 0 { run.first } else { self.cursor.scan };
        while ordinal < run.end {
            let prefix = Prefix::read(&mut records);
            if !(MIN_BODY_LEN..=records.len()).contains(&(prefix.body_len as usize)) {
                return Err(Stop::Malformed);
            }
            let body = records.split_to(prefix.body_len as usize);
            if ordinal >= self.cursor.scan {
                let time = if run.clock == Clock::None { NO_TIMESTAMP } else { prefix.time(run.base_time) };
                let entry =
                    Entry { route: Entry::route_in(&prefix), clock: run.clock, time, body_len: prefix.body_len };
                let fails_with = if ordinal < self.cursor.drops_until { Some(Cause::Dropped) } else { fails_with };
                self.offer(Stored { topic: run.topic, ordinal, entry, mark, body, fails_with })?;
                self.cursor.skip_to(ordinal + 1);
                self.cursor.offset = (run.records.len() - records.len()) as u32;
            }
            ordinal = ordinal + 1;
        }
        self.cursor.skip_to(run.end);
        Ok(())
    }

    /// Why all records of `run` must fail, if the settings say that they must.
    fn failure_of(&mut self, run: &Run<'_>) -> Option<Cause> {
        let (config, now) = (&self.client.context.config, self.client.now().as_millis() as i64);
        if config.expires() && run.accepted_at.is_some_and(|at| now.saturating_sub(at) >= config.expiry.0.into()) {
            return Some(Cause::Expired);
        }
        config.discards_refused().then(|| self.client.metadata.state(run.topic).refusal())?
    }

    /// Gives `record` to its topic, unless that is passed over or had settled the record when it shrank.
    #[inline]
    fn offer(&mut self, record: Stored<'_>) -> Result<(), Stop> {
        let (Stored { topic, ordinal, entry, .. }, Cursor { frontier, former, .. }) = (record, &mut *self.cursor);
        let of_topic = &*self.queues.grid.head_mut(topic).backlog.lane;
        let is_new = ordinal >= of_topic.next.unwrap_or(*frontier);
        if is_new && of_topic.is_passed_over {
            return Ok(());
        }
        if !former.covers(ordinal) || !former.is_settled(self.client.metadata.name(topic), entry.route, ordinal) {
            self.offer_to_partition(record, is_new)?;
        }
        let of_topic = &mut *self.queues.grid.head_mut(topic).backlog.lane;
        if is_new && !of_topic.is_passed_over {
            of_topic.next = of_topic.next.map(|_| ordinal + 1);
        }
        Ok(())
    }

    /// Gives `record` to its partition, unless that has had it before or is passed over. It `is_new` to its topic.
    #[inline]
    fn offer_to_partition(&mut self, mut record: Stored<'_>, is_new: bool) -> Result<(), Stop> {
        let topic = self.queues.topic(record.topic);
        let count = topic.queue.router.count;
        if is_new && record.fails_with.is_none() && (count == 0 || count != topic.queue.stored_routing.count) {
            if count == 0 || topic.slots.iter().any(Partition::is_busy) {
                return self.hold_up_topic(&record);
            }
            self.renew_routing(record.topic);
        }
        let mut topic = self.queues.topic(record.topic);
        let index = topic.queue.stored_routing.partition_of(record.entry.route, record.ordinal);
        let slot = index.and_then(|index| topic.slot_of(index));
        if is_new && let Some(slot) = slot.filter(|&slot| !topic.partition(slot).lane.is_passed_over) {
            // The records that a state promises are all ones that had been read.
            self.cursor.stop_rebuilding(topic.partition(slot));
        }
        let is_due = match slot.map(|slot| &mut *topic.partition(slot).lane) {
            Some(lane) if lane.is_passed_over || lane.next.is_some_and(|next| record.ordinal < next) => false,
            Some(lane) if lane.next.is_some() => {
                let is_settled = lane.skip > 0;
                lane.skip -= u16::from(is_settled);
                lane.next = Some(record.ordinal + is_settled.into());
                !is_settled
            }
            _ => is_new,
        };
        if is_due {
            if index.is_none() {
                record.fails_with.get_or_insert(Cause::Broker(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION));
            }
            match (record.fails_with, index) {
                (None, Some(index)) => self.route(&record, index, slot)?,
                (cause, _) => self.fail(&record, slot, cause.unwrap_or(Cause::Dropped))?,
            }
        }
        Ok(())
    }

    /// Copies `record` to the partition `index`, which may have a `slot` already.
    #[inline]
    fn route(&mut self, record: &Stored<'_>, index: u16, slot: Option<Slot>) -> Result<(), Stop> {
        let slot = match slot.filter(|&slot| self.queues.topic(record.topic).partition(slot).is_busy()) {
            Some(slot) => slot,
            None => match self.open_lane(TopicPartition::new(record.topic, index), slot) {
                Ok(slot) => slot,
                Err(stop) => return self.hold_up_topic(record).map_err(|_| stop),
            },
        };
        let Self { cursor, journal, pipeline, queues, client } = self;
        let mut topic = queues.topic(record.topic);
        let (batch_limit, is_topic_known) = (topic.queue.router.batch_limit, topic.queue.router.count > 0);
        let partition = topic.partition(slot);
        let has_enough = match partition.lane.health {
            Health::Working => false,
            Health::Retrying => partition.has_batches() && partition.lane.rebuilding().is_none(),
            Health::Waiting => true,
        };
        if has_enough {
            // While no broker answers, nobody would gain from reading on.
            client.is_reachable().then_some(()).ok_or(Stop::Other)?;
            partition.lane.next = Some(record.ordinal);
            partition.lane.is_passed_over = true;
            return Ok(());
        }
        is_topic_known.then_some(()).ok_or(Stop::Other)?;
        // A record may expire up to an eighth early, as it may without a spool.
        let config = &client.context.config;
        let early = if config.expires() { Span(config.expiry.0 / 8) } else { Span::FOREVER };
        let mut copy = record.copy_to(partition.tp, batch_limit, early);
        // Former entries have some of the pages that the largest record needs. A record that fills a batch is never split.
        copy.may_use_last_pages = !cursor.former.is_empty() && record.entry.body_len >= batch_limit;
        if partition.lane.rebuilding().is_some() {
            copy.batch_limit = u32::MAX;
            copy.max_age_gap = Span::FOREVER;
            copy.may_use_last_pages |= cursor.rebuilds_alone.is_some();
            if partition.waiting.back_mut().is_some_and(|batch| batch.is_open() && !copy.joins(batch)) {
                cursor.stop_rebuilding(partition);
            }
        }
        let batch = pipeline.reserve.copy_record(&copy, &mut partition.waiting).ok_or(Stop::Room)?;
        describe(batch, record, cursor, journal, pipeline);
        let lane = &mut *partition.lane;
        lane.next = lane.next.map(|_| record.ordinal + 1);
        if let Some(count) = lane.rebuilding() {
            batch.cast_doubt(Doubt::Open);
            if batch.count == count {
                batch.freeze();
                lane.rebuilt += 1;
            }
        }
        Ok(())
    }

    /// Finds a slot for `tp`, which has no records now, if the slots and the size of a state allow that.
    #[inline(never)]
    fn open_lane(&mut self, tp: TopicPartition, slot: Option<Slot>) -> Result<Slot, Stop> {
        let Self { cursor, journal, pipeline, queues, client } = self;
        let state_len = cursor.state_len + TOPIC_LEN + client.metadata.name(tp.topic()).len() as u32 + PARTITION_LEN;
        if cursor.rebuilds_alone.is_some() {
            return Err(Stop::Other);
        } else if state_len > 3 * journal.control_share() && cursor.has_batches {
            return Err(Stop::Room);
        }
        // One partition is enough to keep trying a topic that is refused.
        let queue = queues.grid.row(tp.topic()).0;
        let is_useless = queue.refusals.is_refused() && queue.backlog.lane.health != Health::Working;
        if is_useless || pipeline.slots.allowance(queues, tp.topic()).unwrap_or(0) == 0 {
            return Err(Stop::Other);
        } else if slot.is_none() {
            pipeline.take_slot(queues, tp, client).ok_or(Stop::Other)?;
        }
        cursor.state_len = state_len;
        cursor.has_batches = true;
        let mut topic = queues.topic(tp.topic());
        let slot = topic.slot_of(tp.index()).ok_or(Stop::Other)?;
        topic.partition(slot).lane.health = Health::Working;
        Ok(slot)
    }

    /// Gives `record` its outcome without sending it.
    #[inline(never)]
    fn fail(&mut self, record: &Stored<'_>, slot: Option<Slot>, cause: Cause) -> Result<(), Stop> {
        let Self { cursor, journal, pipeline, queues, client } = self;
        let topic = &mut queues.topic(record.topic);
        let partition = topic.partition(slot.unwrap_or(BACKLOG));
        // A state says how far a partition is settled, so its records must end in order.
        if slot.is_some() && partition.has_batches() {
            return Err(Stop::Other);
        }
        cursor.stop_rebuilding(partition);
        let copy = RecordCopy { may_use_last_pages: true, ..record.copy_to(partition.tp, 0, Span::FOREVER) };
        let mut failed = Queue::default();
        let batch = pipeline.reserve.copy_record(&copy, &mut failed).ok_or(Stop::Room)?;
        describe(batch, record, cursor, journal, pipeline);
        batch.state = BatchState::Failed(cause);
        if slot.is_some() {
            partition.lane.next = partition.lane.next.map(|_| record.ordinal + 1);
        }
        failed.pop_front().into_iter().for_each(|batch| pipeline.settle(batch, topic, client));
        Ok(())
    }

    /// The topic of `record` cannot take it now. Passes the topic over if it is failing, and otherwise waits for it.
    #[inline(never)]
    fn hold_up_topic(&mut self, record: &Stored<'_>) -> Result<(), Stop> {
        let lane = &mut *self.queues.grid.head_mut(record.topic).backlog.lane;
        if lane.health == Health::Working || !self.client.is_reachable() {
            return Err(Stop::Other);
        }
        lane.next = Some(record.ordinal);
        lane.is_passed_over = true;
        Ok(())
    }

    /// Has the topic's records routed by its present count of partitions.
    #[inline(never)]
    fn renew_routing(&mut self, id: u16) {
        let topic = self.queues.topic(id);
        let count = topic.queue.router.count;
        let spread = count.min(topic.slots.len().max(1) as u16);
        // A new slot costs a Metadata reply, so keyless records keep to the slots that the topic has.
        let first = match topic.slots.first() {
            Some(slot) if spread < count => slot.tp.index(),
            _ => self.client.context.random.below(count.into()) as u16,
        };
        let stay = if self.pipeline.intake.shared.limits.tuning.is_device() { SMALL_POOL_STAY } else { 0 };
        *topic.queue.stored_routing = StoredRouting { count, first, spread, stay };
    }
}

impl Stored<'_> {
    #[inline]
    fn copy_to(&self, tp: TopicPartition, batch_limit: u32, max_age_gap: Span) -> RecordCopy<'_> {
        // The spool routes a record again from its stored route, so its batch need not keep that.
        let entry = Entry { route: Route::Hash(0), ..self.entry };
        RecordCopy { entry, body: self.body, mark: self.mark, tp, batch_limit, max_age_gap, may_use_last_pages: false }
    }
}

/// Tells `batch` what the spool knows of `record`, which has just been added to it.
#[inline]
fn describe(batch: &mut Batch, record: &Stored<'_>, cursor: &Cursor, journal: &mut Journal, pipeline: &Pipeline) {
    if batch.count == 1 {
        batch.stored_at.ordinal = record.ordinal;
    }
    if record.ordinal < cursor.repeats_until {
        batch.cast_doubt(Doubt::Earlier);
        batch.may_repeat = true;
    }
    journal.receipts.take(&*pipeline.intake.shared, record.ordinal, &mut batch.tracked, batch.count - 1);
}
