//! The senders' side of batching: one open batch for each partition. All of it lives under the lock, so every step
//! here is short. The runner takes batches away as they fill, or when it is ready to send them.

mod batch;
mod moving;
mod own_pages;
mod router;
mod supply;

pub(crate) use batch::{Batch, Clock, Entry, LaneId, Mark, Placement, Progress};
pub(crate) use moving::Leaving;
pub(crate) use own_pages::{OwnPages, Supplier, inline_len};
pub(crate) use router::Router;
pub(crate) use supply::Supply;

use crate::ledger::{News, Receipts};
use crate::pool::Draft;
use crate::storage::{Grid, Item, Ref, Stack};
use crate::wire::record::{Paged, write_body};
use crate::{Cause, Error, Platform, Record};

/// Where records for one partition gather.
#[derive(Default)]
pub(crate) struct Lane {
    open: Option<Item<Batch>>,
    /// While this lane is in the list of those that the runner should look at: the next in that list, or itself.
    next_changed: Option<LaneId>,
    pub has_leader: bool,
}

/// What senders share of one topic.
#[derive(Default)]
pub(crate) struct TopicLanes {
    /// Takes the records that come before the number of partitions is known.
    unrouted: Lane,
    pub router: Router,
    /// A caller wants fresh metadata.
    inquiry: bool,
    /// Why the cluster will not serve the topic.
    pub refusal: Option<Cause>,
}

impl TopicLanes {
    pub fn new(router: Router) -> Self {
        Self { router, ..Self::default() }
    }
}

/// A record's key, value and headers.
pub(crate) enum Body<'a> {
    /// Small enough to copy under the lock.
    Borrowed(&'a Record<'a>),
    /// Already written to pages of its own, behind headroom for its prefix.
    Written(&'a mut Draft),
}

/// A lane that has changed, as the runner sees it.
pub(crate) struct Change {
    pub lane: LaneId,
    pub open: Option<Mark>,
    pub inquiry: bool,
}

/// What goes with a record that is added.
pub(crate) struct Occasion<'a> {
    pub generation: u32,
    pub platform: &'a Ref<dyn Platform>,
    /// Where to issue a receipt, if the record is tracked.
    pub receipts: Option<&'a mut Receipts>,
}

pub(crate) struct Accumulator {
    pub supply: Supply,
    pub topics: Grid<TopicLanes, Lane>,
    /// Batches that take no more records, newest first.
    sealed: Stack<Batch>,
    changed: Option<LaneId>,
}

impl Accumulator {
    pub fn new(supply: Supply, topics: Grid<TopicLanes, Lane>) -> Self {
        Self { supply, topics, sealed: Stack::default(), changed: None }
    }

    /// Adds a record, or changes nothing. Gives what the runner may want to know, and the record's receipt.
    #[inline(always)]
    pub fn append(
        &mut self,
        topic: u16,
        entry: &Entry,
        body: &mut Body<'_>,
        occasion: Occasion<'_>,
    ) -> Result<(News, Option<u32>), Error> {
        let (TopicLanes { unrouted, router, .. }, lanes) = self.topics.row_mut(topic);
        let id = LaneId::new(topic, router.pick(entry.route, |partition| lanes[usize::from(partition)].has_leader)?);
        let lane = lanes.get_mut(id.index()).unwrap_or(unrouted);

        let Placement { ref prefix, joins, room } = entry.place(id, lane.open.as_deref_mut(), router.batch_limit);
        let len = prefix.record_len();
        let mut news = News::NONE;
        if len > room && matches!(body, Body::Borrowed(_)) {
            news = self.supply.check(self.supply.pool.pages_for(len, room))?;
        }
        let batch = match &mut lane.open {
            Some(batch) if joins => batch,
            open => {
                // Not the record's own time: it may have waited long for room.
                let tick = occasion.platform.now().tick();
                let mut batch = self.supply.take_blank().ok_or(Error::Full)?;
                *batch = Batch::new(id, entry, Mark { tick, generation: occasion.generation });
                news = news | seal(open, &mut self.sealed).unwrap_or(id.opening_news());
                announce(id, &mut lane.next_changed, &mut self.changed);
                open.insert(batch)
            }
        };

        match body {
            // A device makes do with the general case.
            Body::Borrowed(record) if cfg!(heap) && len <= room => {
                let mut place = batch.draft.room();
                prefix.write(&mut place);
                write_body(record, &mut place);
                batch.draft.advance(len);
            }
            Body::Borrowed(record) => {
                prefix.with_bytes(|bytes| batch.draft.put(bytes, &mut self.supply.pool));
                write_body(record, &mut Paged(&mut batch.draft, &mut self.supply.pool));
                self.supply.note_use();
            }
            Body::Written(pages) => prefix.with_bytes(|bytes| batch.draft.splice(bytes, core::mem::take(*pages))),
        }
        let index = batch.added(len, entry.time);
        let receipt = occasion.receipts.and_then(|receipts| receipts.issue(&mut batch.tracked, index));
        router.picked(entry.route, id.partition(), len);
        if batch.len >= router.batch_limit {
            seal(&mut lane.open, &mut self.sealed);
            announce(id, &mut lane.next_changed, &mut self.changed);
            news = news | News::SEALED;
        }
        Ok((news, receipt))
    }

    /// Asks the runner for fresh metadata.
    pub fn inquire(&mut self, topic: u16) {
        let (lanes, _) = self.topics.row_mut(topic);
        (lanes.inquiry, lanes.refusal) = (true, None);
        announce(LaneId::new(topic, None), &mut lanes.unrouted.next_changed, &mut self.changed);
    }

    pub fn next_change(&mut self) -> Option<Change> {
        let id = self.changed?;
        let (topic, lanes) = self.topics.row_mut(id.topic);
        let lane = lanes.get_mut(id.index()).unwrap_or(&mut topic.unrouted);
        self.changed = lane.next_changed.take().filter(|&next| next != id);
        let open = lane.open.as_ref().map(|batch| batch.mark);
        Some(Change { lane: id, open, inquiry: core::mem::take(&mut topic.inquiry) })
    }

    /// Seals a lane's open batch, however little it holds.
    pub fn seal(&mut self, id: LaneId) {
        let (topic, lanes) = self.topics.row_mut(id.topic);
        seal(&mut lanes.get_mut(id.index()).unwrap_or(&mut topic.unrouted).open, &mut self.sealed);
    }

    /// Every sealed batch, newest first.
    pub fn take_sealed(&mut self) -> Stack<Batch> {
        self.sealed.take()
    }
}

fn seal(open: &mut Option<Item<Batch>>, sealed: &mut Stack<Batch>) -> Option<News> {
    sealed.push(open.take()?);
    Some(News::SEALED)
}

fn announce(id: LaneId, next_changed: &mut Option<LaneId>, changed: &mut Option<LaneId>) {
    if next_changed.is_none() {
        *next_changed = Some(changed.replace(id).unwrap_or(id));
    }
}
