//! The callers' side of batching: one open batch for each partition. All of it lives under the lock, so every step
//! here is short. The runner takes batches away as they fill, or when it is ready to send them.

mod batch;
mod blanks;
mod moving;
mod page_fit;
mod router;

pub(crate) use batch::{Batch, BatchState, Clock, Doubt, Entry, Generation, Mark, Placement, TopicPartition};
pub(crate) use blanks::Blanks;
pub(crate) use moving::{Leaving, RecordCursor};
pub(crate) use page_fit::PageFit;
pub(crate) use router::Router;

use crate::common::admission::{Rank, Share, Supply};
use crate::common::gated::Gated;
use crate::common::ledger::{Receipts, WakeReasons};
use crate::common::pool::Draft;
use crate::common::pool::Paged;
use crate::common::spool::SpoolField;
use crate::common::storage::{Grid, Ref, Stack};
use crate::common::tuning::Tuning;
use crate::common::{heap, linked};
use crate::kafka::metrics::OutcomeCounters;
use crate::kafka::partitioner::Route;
use crate::kafka::wire::record::write_body;
use crate::{Cause, Platform, Record};

/// Where records for one partition gather.
#[derive(Default)]
pub(crate) struct PartitionBuffer {
    /// Newest first. Only that one is open, until it is full.
    batches: Stack<Batch>,
    /// Whether the buffer is in the list of those that the runner should look at.
    is_changed: bool,
    next_changed: TopicPartition,
    pub has_leader: bool,
}

/// What callers share of one topic.
#[derive(Default)]
pub(crate) struct TopicBuffer {
    /// Takes the records that come before the number of partitions is known.
    unrouted: PartitionBuffer,
    pub router: Router,
    pub share: Share,
    /// A caller wants fresh metadata.
    inquiry: bool,
    /// Why the cluster will not serve the topic.
    pub refusal: Option<Cause>,
    usage: Usage,
    /// The topic's number has gone to another topic since the runner last looked.
    is_renamed: bool,
    pub settled: OutcomeCounters,
}

/// Whether a topic has anything that the runner must deal with.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Usage {
    /// It has nothing, and the runner leaves its buffers alone.
    #[default]
    Idle,
    /// It has a buffer in the list of those that have changed.
    Changed,
    /// The runner has seen that buffer, and has not finished with the topic.
    Active,
}

impl TopicBuffer {
    pub fn new(router: Router) -> Self {
        Self { router, ..Self::default() }
    }

    pub fn is_idle(&self) -> bool {
        self.usage == Usage::Idle
    }

    /// The runner has finished with the topic. Gives `false` if it must keep looking after sends that wait for room.
    pub fn try_to_rest(&mut self) -> bool {
        if self.share.has_waiting_sends() {
            return false;
        }
        self.share.is_short = false;
        if self.usage == Usage::Active {
            self.usage = Usage::Idle;
        }
        true
    }

    /// Has the runner look at the topic.
    #[inline]
    fn announce(&mut self, topic: u16, changed: &mut TopicPartition) {
        self.usage.note_changed();
        self.unrouted.announce(TopicPartition::unrouted(topic), changed);
    }
}

impl Usage {
    #[inline(always)]
    fn note_changed(&mut self) {
        if linked::TOPICS.is_linked() {
            *self = Self::Changed;
        }
    }
}

/// A record's key, value and headers.
pub(crate) enum Body<'a> {
    /// Small enough to copy under the lock.
    Borrowed(&'a Record<'a>),
    /// Already written to pages of its own, behind headroom for its prefix.
    Written(&'a mut Draft),
}

/// What the runner takes from a buffer.
pub(crate) struct Drained {
    /// Newest first.
    pub batches: Stack<Batch>,
    /// The open batch, if that was left.
    pub open: Option<Mark>,
    pub inquiry: bool,
    /// The topic's callers lack room.
    pub is_short: bool,
}

/// What goes with a record that is added.
pub(crate) struct AppendContext<'a> {
    pub generation: u32,
    pub rank: Rank,
    pub tuning: Tuning,
    pub platform: &'a Ref<dyn Platform>,
    /// Where to issue a receipt, and where to leave its number, if the record is tracked.
    pub receipt: Option<(&'a mut Receipts, &'a mut Option<u32>)>,
}

/// Why a record was not added.
#[derive(Clone, Copy)]
pub(crate) enum AppendError {
    /// It needs this many pages.
    Full(u32),
    /// The topic has this many.
    NoSuchPartition(u16),
    Closed,
}

pub(crate) struct Accumulator {
    pub supply: Supply,
    pub blanks: Blanks,
    pub topics: Grid<TopicBuffer, PartitionBuffer>,
    /// The first of the buffers that the runner should look at.
    changed: TopicPartition,
    /// Callers leave every record unrouted, because the slots are shared or there is a spool.
    pub defers_routing: bool,
    /// Callers pick a partition for each keyless record, and store it as the record's route. Only they know which
    /// partitions had a leader at the time, and a spool must route a record the same way after any start.
    pub pins_keyless: SpoolField<bool>,
    pub page_fit: Gated<PageFit, { heap::IS_PRESENT as usize }>,
}

impl Accumulator {
    pub fn new(supply: Supply, blanks: Stack<Batch>, topics: Grid<TopicBuffer, PartitionBuffer>) -> Self {
        let (blanks, changed) = (Blanks::new(blanks), TopicPartition::NONE);
        let (pins_keyless, page_fit) = Default::default();
        Self { supply, blanks, topics, changed, defers_routing: false, pins_keyless, page_fit }
    }

    /// Adds a record, or changes no batch. Adds to `reasons` what the runner may want to know, either way.
    #[cfg_attr(for_speed, inline(always))]
    pub fn append(
        &mut self,
        topic: u16,
        entry: &Entry,
        body: &mut Body<'_>,
        context: AppendContext<'_>,
        reasons: &mut WakeReasons,
    ) -> Result<(), AppendError> {
        let (TopicBuffer { unrouted, router, share, usage, .. }, buffers) = self.topics.row_mut(topic);
        let has_leader = |partition| buffers.get(usize::from(partition)).is_some_and(|buffer| buffer.has_leader);
        if !router.has_partition(entry.route) {
            return Err(AppendError::NoSuchPartition(router.count));
        }
        let index = if self.defers_routing { TopicPartition::UNROUTED } else { router.pick(entry.route, has_leader) };
        let (id, buffer) = (TopicPartition::new(topic, index), buffers.get_mut(usize::from(index)).unwrap_or(unrouted));

        let Placement { ref prefix, joins, room } = entry.place(id, buffer.batches.top_mut(), router.batch_limit);
        let len = prefix.record_len;
        let pages = self.supply.pool.pages_for(len, room);
        if matches!(body, Body::Borrowed(_)) && !self.supply.grant(pages, share, context.rank, reasons) {
            return Err(AppendError::Full(pages));
        }
        if !joins {
            // Not the record's own time: it may have waited long for room.
            let mark = Mark::new(context.platform.now(), context.generation);
            *reasons |= match buffer.batches.is_empty() {
                false => WakeReasons::SEALED,
                true if id.is_routed() => WakeReasons::OPENED,
                // Unrouted records need metadata, which should not wait out the linger.
                true => WakeReasons::OPENED | WakeReasons::CALL,
            };
            buffer.batches.push(self.blanks.open_batch(id, entry, mark).ok_or(AppendError::Full(pages))?);
        }
        let Some(batch) = buffer.batches.top_mut() else { unreachable!() };
        match body {
            // A device makes do with the general case.
            Body::Borrowed(record) if !context.tuning.is_device() && len <= room => {
                let mut place = batch.draft.room();
                prefix.write(&mut place);
                write_body(record, &mut place);
                batch.draft.advance(len);
            }
            Body::Borrowed(record) => {
                let pages = &mut Paged(&mut batch.draft, &mut self.supply.pool);
                prefix.write(pages);
                write_body(record, pages);
            }
            Body::Written(pages) => {
                let splice = batch.draft.begin_splice(core::mem::take(*pages), prefix.len());
                prefix.write(&mut Paged(&mut batch.draft, &mut self.supply.pool));
                batch.draft.end_splice(splice);
                self.page_fit.get_mut().into_iter().for_each(|fit| fit.note_splice(len, &self.supply.pool));
            }
        }
        let place = batch.added(prefix, entry);
        if let Some((receipts, receipt)) = context.receipt {
            *receipt = receipts.issue(&mut batch.tracked, place);
        }
        router.picked(entry.route, index, len);
        let is_full = batch.len >= router.batch_limit;
        if is_full {
            *reasons |= WakeReasons::SEALED;
        }
        if is_full || !joins {
            usage.note_changed();
            buffer.announce(id, &mut self.changed);
            if self.wants_smaller_pages() {
                *reasons |= WakeReasons::CALL;
            }
        }
        Ok(())
    }

    /// Gives a keyless record the partition that it would get now, as its route.
    #[cold]
    pub fn pin_keyless(&mut self, topic: u16, entry: &mut Entry) {
        let (TopicBuffer { router, .. }, buffers) = self.topics.row_mut(topic);
        if router.count > 0 && buffers.len() >= router.count.into() {
            let index = router.next_keyless(router.count, |partition| buffers[usize::from(partition)].has_leader);
            router.picked(entry.route, index, entry.body_len);
            entry.route = Route::Hash(index.into());
        }
    }

    /// Whether the runner should halve the pages.
    #[inline(always)]
    pub fn wants_smaller_pages(&mut self) -> bool {
        let partitions = self.topics.cells_mut().len() as u32;
        self.page_fit.get().is_some_and(|fit| fit.wants_half(&self.supply, self.blanks.in_use(), partitions))
    }

    /// Halves the pages, and frees what the callers' batches then leave unused.
    pub fn halve_pages(&mut self) {
        self.page_fit.get_mut().into_iter().for_each(PageFit::note_halved);
        self.supply.halve_pages();
        for id in self.topics.rows() {
            let (topic, buffers) = self.topics.row_mut(id);
            let batches = buffers.iter_mut().chain([&mut topic.unrouted]).flat_map(|it| it.batches.iter_mut());
            let freed: u32 = batches.map(|batch| batch.trim(&mut self.supply.pool)).sum();
            topic.share.halve_pages();
            self.supply.release(&mut topic.share, freed as i32);
        }
    }

    /// Has the runner look at `topic`.
    pub fn announce(&mut self, topic: u16) {
        self.topics.head_mut(topic).announce(topic, &mut self.changed);
    }

    /// Has the runner look at `topic` if its callers lack room.
    #[inline]
    pub fn announce_shortage(&mut self, topic: u16) {
        if linked::TOPICS.is_linked()
            && let topic_buffer = self.topics.head_mut(topic)
            && topic_buffer.share.is_short
        {
            topic_buffer.announce(topic, &mut self.changed);
        }
    }

    /// Asks the runner for fresh metadata.
    pub fn inquire(&mut self, topic: u16) {
        linked::INQUIRIES.link();
        let topic_buffer = self.topics.head_mut(topic);
        topic_buffer.inquiry = true;
        topic_buffer.refusal = None;
        topic_buffer.announce(topic, &mut self.changed);
    }

    /// Has the number of an idle `topic` stand for another topic, which has this `router`.
    pub fn rename(&mut self, topic: u16, router: Router) {
        let topic_buffer = self.topics.head_mut(topic);
        topic_buffer.router = router;
        topic_buffer.refusal = None;
        topic_buffer.settled = OutcomeCounters::default();
        topic_buffer.is_renamed = true;
        // The topic stays idle, so that it can be renamed again before the runner has had a turn.
        topic_buffer.unrouted.announce(TopicPartition::unrouted(topic), &mut self.changed);
    }

    /// The runner is about to deal with `topic`. Gives whether the topic has been renamed since it last did.
    #[inline(always)]
    pub fn note_seen(&mut self, topic: u16) -> bool {
        if !linked::TOPICS.is_linked() {
            return false;
        }
        let topic_buffer = self.topics.head_mut(topic);
        topic_buffer.usage = Usage::Active;
        heap::IS_PRESENT && core::mem::take(&mut topic_buffer.is_renamed)
    }

    /// A partition that the runner should look at.
    pub fn next_changed(&mut self) -> Option<TopicPartition> {
        let id = Some(self.changed).filter(|&id| id != TopicPartition::NONE)?;
        let buffer = self.buffer(id);
        buffer.is_changed = false;
        self.changed = buffer.next_changed;
        Some(id)
    }

    /// Takes a partition's batches. The open one stays, unless it is wanted `however_little` it holds.
    pub fn take(&mut self, id: TopicPartition, however_little: bool) -> Drained {
        let topic = self.topics.head_mut(id.topic());
        let (inquiry, limit) = (!id.is_routed() && core::mem::take(&mut topic.inquiry), topic.router.batch_limit);
        let is_short = topic.share.is_short;
        let buffer = self.buffer(id);
        let mut drained = Drained { batches: buffer.batches.take(), open: None, inquiry, is_short };
        if drained.batches.top().is_some_and(|newest| newest.len < limit && !however_little)
            && let Some(open) = drained.batches.pop()
        {
            drained.open = Some(open.mark);
            buffer.batches.push(open);
        }
        drained
    }

    pub fn buffer(&mut self, id: TopicPartition) -> &mut PartitionBuffer {
        self.topics.cell_or_head(id.topic(), id.index()).unwrap_or_else(|topic| &mut topic.unrouted)
    }
}

impl PartitionBuffer {
    /// The batch that callers are filling.
    pub fn newest(&self) -> Option<&Batch> {
        self.batches.iter().next()
    }

    /// Puts the buffer in the list of those that have `changed`.
    #[inline]
    fn announce(&mut self, id: TopicPartition, changed: &mut TopicPartition) {
        if !core::mem::replace(&mut self.is_changed, true) {
            self.next_changed = core::mem::replace(changed, id);
        }
    }
}
