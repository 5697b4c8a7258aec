//! The runner's side of producing. The sender does no I/O and keeps no connections: it is one of the client's
//! [request managers](RequestManager).
//!
//! [`Queues`] holds the batches, and [`Pipeline`] takes each of them from the accumulator to its outcome.
//! The rules for sending a batch again are in [`partition`].

mod encoder;
mod flushes;
mod intake;
mod lane;
mod outcomes;
mod partition;
mod pipeline;
mod queues;
mod readiness;
mod refusal;
mod request;
mod rerouting;
mod reserve;
mod resolve;
mod response;
mod room;
mod routing;
#[cfg_attr(not(all(heap, feature = "consumer")), path = "no_search.rs")]
mod search;
#[cfg_attr(not(all(heap, feature = "consumer")), path = "no_searcher.rs")]
mod searcher;
mod sent;
mod sequencer;
mod slots;
mod split;
mod spooling;
mod topic;
#[cfg_attr(not(feature = "transactions"), path = "no_transaction.rs")]
mod transaction;

use intake::Intake;
pub(crate) use partition::Partition;
use pipeline::Pipeline;
use queues::Queues;
use request::ProduceWrite;
use response::ResponseReader;
use spooling::{Parts, Spooler};
pub(crate) use topic::TopicQueue;

use crate::common::ledger::WakeReasons;
use crate::common::link::Outgoing;
use crate::common::linked;
use crate::common::pool::Pool;
use crate::common::spool::{IfSpooled, Journal, Opened, PoolShares};
use crate::common::storage::{Grid, Ref, Stack};
use crate::kafka::accumulator::{Batch, BatchState, TopicPartition};
use crate::kafka::client::{Client, ClosedLink, MetadataUpdate, NO_LEADER};
use crate::kafka::compression::Compressor;
use crate::kafka::request_manager::{PollContext, RequestManager};
use crate::kafka::shared::Shared;
use crate::kafka::wire::{Decoder, init_producer_id};
use crate::{Cause, Instant};

#[repr(C)]
pub(crate) struct Sender {
    pipeline: Pipeline,
    queues: Queues,
    responses: ResponseReader,
    spooler: IfSpooled<Spooler>,
}

impl Sender {
    pub fn new(shared: Ref<Shared>, slots: Grid<TopicQueue, Partition>, reserve: Pool) -> Self {
        let (pipeline, queues) = (Pipeline::new(shared, reserve), Queues::new(slots));
        Self { pipeline, queues, responses: Default::default(), spooler: IfSpooled::default() }
    }

    /// Has all records go through a spool, from its `opened` state on. The `pages` are the spool's shares of the pool.
    #[inline(never)]
    pub fn use_spool(
        &mut self,
        journal: Journal,
        opened: Opened,
        shares: &PoolShares,
        mut pages: Pool,
        client: &mut Client,
    ) {
        let Self { pipeline, queues, spooler, .. } = self;
        pipeline.spool.insert(Default::default());
        let journal = &mut spooler.insert(Spooler::new(journal, &opened, Parts { pipeline, queues, client })).journal;
        journal.close_state(opened, shares, &mut pages);
        journal.end_turn(&*pipeline.intake.shared);
        pipeline.reserve.add_for_spool(pages);
    }

    /// Halves the pages until they are no larger than was asked for, and keeps them from changing again.
    #[inline(always)]
    pub fn fix_page_size(&mut self) {
        let Pipeline { reserve, intake: Intake { shared, .. }, .. } = &mut self.pipeline;
        if reserve.pages().can_halve() {
            while reserve.pages().page_size() > shared.limits.page.get() {
                reserve.halve_pages(&mut self.queues);
            }
            shared.lock(|state| state.accumulator.page_fit.get_mut().map(|fit| fit.is_fixed = true));
        }
    }

    /// Whether the producer has ever had a spool.
    pub fn was_spooled(&self) -> bool {
        self.pipeline.spool.is_some()
    }

    /// After a close: frees the batches that it has `left`, and the pages of a spool. Only the topics' names are kept.
    pub fn clear(&mut self, mut left: Stack<Batch>, client: &mut Client) {
        let Self { pipeline, queues, spooler, .. } = self;
        if let Some(spooler) = spooler.take() {
            spooler.dismantle(&mut Parts { pipeline, queues, client });
        }
        while let Some(mut batch) = left.pop() {
            batch.state = BatchState::Routed;
            let queue = queues.grid.head_mut(batch.tp.topic());
            pipeline.reserve.recycle(batch, queue);
        }
        for id in queues.grid.rows() {
            queues.activate(id);
            queues.topic(id).clear();
        }
        pipeline.sequencer.forget_producer_id();
        self.publish_topics(client);
        self.end_turn(client, false);
    }

    /// Has callers leave their records unrouted, in batches that fit the limits as they are now.
    pub fn publish_topics(&mut self, client: &mut Client) {
        let intake = &self.pipeline.intake;
        for id in self.queues.grid.rows() {
            let topic = &mut self.queues.topic(id);
            topic.queue.router.batch_limit = topic.queue.router.batch_limit.min(intake.shared.limits.batch.get());
            intake.publish_topic(topic, 0, None, &mut client.context);
        }
    }

    /// Every link is closed, for a close or else for a suspension. Gives whether a spool has written all that it must.
    #[inline(always)]
    pub fn wind_down(&mut self, is_close: bool, client: &mut Client) -> bool {
        let Self { pipeline, queues, spooler, .. } = self;
        spooler.get_mut().is_none_or(|spooler| spooler.wind_down(is_close, Parts { pipeline, queues, client }))
    }

    /// No suspension or close is under way.
    #[inline(always)]
    pub fn carry_on(&mut self) {
        self.spooler.get_mut().into_iter().for_each(Spooler::carry_on);
    }

    /// What keeps a spool from storing records, or from reading them back.
    #[inline(always)]
    pub fn spool_trouble(&self) -> Option<Cause> {
        self.spooler.get()?.trouble()
    }

    /// When the oldest record in the pool was accepted, of those that this start has accepted.
    pub fn oldest_accepted(&self) -> Option<Instant> {
        let topics = self.queues.active().map(|topic| self.queues.grid.row(topic));
        let partitions = topics.flat_map(|(queue, slots)| slots.iter().chain([&queue.backlog]));
        let opened = partitions.filter_map(|partition| Some(partition.oldest()?.opened));
        match self.spooler.get() {
            // The spool gives the origin to a batch of an earlier start, and dates its records itself.
            Some(spooler) => opened.filter(|&opened| opened != Instant::ORIGIN).chain(spooler.oldest_unstored()).min(),
            None => opened.min(),
        }
    }

    pub fn shared(&self) -> &Shared {
        &self.pipeline.intake.shared
    }

    pub fn shared_ref(&self) -> Ref<Shared> {
        self.pipeline.intake.shared.clone()
    }

    pub fn compressor(&mut self) -> &mut Compressor {
        &mut self.pipeline.encoder.compressor
    }

    /// Has a producer id asked for in this turn, unless there is one.
    pub fn need_producer_id(&mut self, client: &mut Client) {
        self.pipeline.sequencer.need_producer_id(client);
    }

    /// Writes InitProducerId or a transaction's request, if one is due on `link`.
    pub fn write_control_request(&mut self, client: &mut Client, link: usize, out: &mut Outgoing) -> bool {
        let (Pipeline { sequencer, transaction, .. }, out) = (&mut self.pipeline, &mut out.split().0);
        transaction.write(&mut self.queues, client, link, out) || sequencer.write_request(client, link, out)
    }

    /// What callers must wake the runner for.
    pub fn wake_reasons(&self) -> WakeReasons {
        if self.spooler.is_some() {
            return WakeReasons::SEALED | WakeReasons::OPENED;
        }
        // If a batch lingers, its timer wakes the runner before any newer open batch is due. Only a full batch is news.
        // If none lingers, every open batch already waits for a link. Only a new open batch is news.
        if self.pipeline.intake.is_lingering { WakeReasons::SEALED } else { WakeReasons::OPENED }
    }

    /// Gives pages back to the callers, and tells flushes how far they have got.
    pub fn end_turn(&mut self, client: &mut Client, is_producing: bool) {
        let Pipeline { intake, reserve, room, flushes, .. } = &mut self.pipeline;
        let context = &mut client.context;
        // A move that ran short has first call on the pages that have come free since.
        if reserve.has_recovered() {
            context.needs_turn = true;
        } else if reserve.give_back() {
            room.note_freed(&intake.shared, context);
        }
        let wakes_callers = room.is_due(&intake.shared, context, is_producing);
        self.queues.retain_active(|topic| room::release(topic, &intake.shared, wakes_callers, &mut context.timer));
        if let Some(spooler) = self.spooler.get_mut() {
            client.context.note_progress(spooler.journal.end_turn(&*intake.shared));
        }
        flushes.report(&mut self.queues, intake, self.spooler.get().map(Spooler::flushes), client);
    }

    /// Takes back the pages that a write has borrowed. If no reply will come for them, they are `delivered`.
    pub fn take_back(&mut self, out: &mut Outgoing, delivered: bool) {
        while let Some(loan) = out.give_back() {
            if let Some(partition) = self.queues.find(TopicPartition(loan.owner)) {
                partition.sent.take_back(loan.pages, delivered);
            }
        }
    }

    /// Drops the oldest batches until the callers lack no pages.
    fn drop_oldest(&mut self, client: &mut Client) {
        while self.pipeline.reserve.surplus() < self.pipeline.intake.shortfall
            && let Some((topic, slot)) = self.queues.oldest_evictable()
        {
            self.pipeline.evict(&mut self.queues.topic(topic), slot, client);
        }
    }

    /// Adds the batches that are ready to the request that `write` has begun.
    fn fill_request(&mut self, write: &mut ProduceWrite<'_, '_>, client: &mut Client) {
        // Starting at random keeps the size limit from always leaving out the same topics and partitions.
        let random = client.context.random.next();
        let Some(first) = self.queues.nth_active(random as u16) else { return };
        let mut topic = first;
        loop {
            self.pipeline.send_topic(&mut self.queues.topic(topic), (random >> 16) as usize, write, client);
            topic = self.queues.next_active(topic).or(self.queues.first_active()).unwrap_or(first);
            if topic == first || write.is_request_full {
                return;
            }
        }
    }
}

impl RequestManager for Sender {
    fn advance(&mut self, poll: &mut PollContext<'_>) -> bool {
        let Self { pipeline, queues, spooler, .. } = self;
        pipeline.transaction.begin_turn(poll);
        let (client, is_last) = (&mut *poll.client, poll.refusal.is_some_and(|refusal| refusal.cause == Cause::Closed));
        if let Some(spooler) = spooler.get_mut() {
            let parts = &mut Parts { pipeline, queues, client };
            spooler.begin_turn(parts);
            if is_last {
                spooler.close(parts);
            }
        }
        pipeline.searcher.begin_turn();
        pipeline.collect(queues, client);
        let mut next = queues.first_active();
        while let Some(topic) = next {
            poll.producing |= pipeline.poll_topic(queues, topic, poll.refusal, client);
            next = queues.next_active(topic);
        }
        if let Some(spooler) = spooler.get_mut() {
            if !is_last {
                spooler.advance(&mut Parts { pipeline, queues, client }, poll.refusal);
            }
            poll.producing |= spooler.journal.is_busy();
        } else if client.context.config.drops_oldest() {
            self.drop_oldest(client);
        }
        self.pipeline.transaction.advance(&mut self.queues, &mut self.pipeline.sequencer, poll);
        poll.producer_id = self.pipeline.sequencer.producer_id();
        true
    }

    /// Writes as many Produce requests as the link and the size limit allow.
    fn write(&mut self, client: &mut Client, link: usize, out: &mut Outgoing) -> bool {
        let (mut writer, loans) = out.split();
        let Some(broker) = client.links.get(link).take_wanted() else { return false };
        if self.pipeline.searcher.write(&mut self.queues, client, link, broker, &mut writer) {
            return true;
        }
        let mut write = ProduceWrite::new(link, broker, self.pipeline.transaction.produce_api(), &mut writer, loans);
        while let Some(topics) = write.begin_request(client) {
            self.fill_request(&mut write, client);
            write.end_request(topics, client);
        }
        if !write.is_empty() {
            self.pipeline.transaction.note_produce(client, link);
        }
        !write.is_empty()
    }

    fn receive(&mut self, client: &mut Client, link: usize, reply: &mut Decoder<'_>) -> bool {
        let key = client.links.get(link).oldest().api.key;
        match key {
            _ if self.pipeline.transaction.receive(&mut self.queues, client, link, reply) => {}
            init_producer_id::KEY => self.pipeline.sequencer.receive(client, reply),
            _ if self.pipeline.searcher.receive(&mut self.queues, client, link, reply) => {}
            _produce => self.responses.receive(&mut self.queues, &mut self.pipeline, client, link, reply),
        }
        true
    }

    #[inline(always)]
    fn update_metadata(&mut self, client: &mut Client, update: MetadataUpdate) {
        match update {
            MetadataUpdate::Topic { topic, partitions } => {
                if self.queues.is_active(topic) {
                    self.pipeline.provide_slots(&mut self.queues, topic, partitions, client);
                }
                let slots = self.queues.topic(topic).slots.iter_mut();
                slots.filter(|slot| slot.tp.index() >= partitions).for_each(|slot| slot.leader = NO_LEADER);
            }
            MetadataUpdate::Leader { topic, partition, leader } => {
                if let Some(partition) = self.queues.find(TopicPartition::new(topic, partition)) {
                    partition.leader = leader;
                }
            }
            MetadataUpdate::BrokerGone(broker) => {
                self.pipeline.transaction.broker_gone(broker);
                let slots = self.queues.grid.cells_mut().iter_mut();
                slots.filter(|slot| slot.leader == broker).for_each(|slot| slot.leader = NO_LEADER);
            }
            MetadataUpdate::NewCluster if linked::tracks_cluster() => {
                self.pipeline.leave_cluster(&mut self.queues, client)
            }
            MetadataUpdate::NewCluster => {}
        }
    }

    fn closed(&mut self, client: &mut Client, link: &ClosedLink) {
        self.pipeline.transaction.closed(&mut self.queues, client, link);
        for partition in self.queues.grid.cells_mut() {
            self.pipeline.searcher.link_lost(partition, link, &mut client.context);
            partition.link_lost(link, &mut client.context);
        }
    }
}
