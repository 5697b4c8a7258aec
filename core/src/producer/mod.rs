//! The runner's side of producing: sequences, retries, deadlines and outcomes. It does no I/O and reads no clock of
//! its own accord; the link loop drives it through [`Protocol`].

#[cfg(feature = "consumer")]
mod hosting;
mod identity;
mod intake;
mod moving;
mod partition;
mod request;
mod room;
mod settle;
mod shed;
mod turn;

use core::task::Waker;

use identity::ProducerId;
pub(crate) use partition::Partition;
pub(crate) use shed::Shedding;

use crate::accumulator::{Batch, LaneId, Mark, Router};
use crate::cluster::{Cluster, Reply};
use crate::ledger::{Access, News, Orders};
use crate::link::{Hangup, Outgoing, Protocol, Rest};
use crate::pool::Pool;
use crate::shared::Shared;
use crate::storage::{Grid, Queue, Ref};
use crate::{Cause, Instant};

/// The runner's part of one topic.
#[derive(Default)]
pub(crate) struct TopicQueue {
    /// Unrouted batches, and behind them any newer ones, which must not overtake.
    backlog: Queue<Batch>,
    /// The open batch of unrouted records.
    open: Option<Mark>,
    /// Routes the backlog. Its count and batch limit are the ones that senders have been given.
    router: Router,
    /// A caller waits for metadata.
    inquiry: bool,
}

/// What one turn has found out.
#[derive(Default)]
struct Findings {
    /// Some record has no outcome yet.
    busy: bool,
    /// How many generations ago the oldest such record was accepted.
    oldest: u32,
    /// Some open batch waits for nothing but its linger.
    lingering: bool,
    /// A move ran short of pages while this many were spare.
    short_with: Option<u32>,
    /// Waiters may be able to go on.
    progress: bool,
    /// It has left work for another turn.
    again: bool,
}

pub(crate) struct Engine {
    shared: Ref<Shared>,
    cluster: Cluster,
    topics: Grid<TopicQueue, Partition>,
    /// The reserve for moving records, and pages on their way back to the senders.
    spare: Pool,
    reserve: u32,
    producer_id: ProducerId,
    orders: Orders,
    wall_offset: Option<i64>,
    /// Pages that senders lack. While there are any, nothing lingers.
    shortfall: u32,
    waiters_due: Instant,
    /// When senders must hear of pages that have come free.
    #[cfg(heap)]
    room_due: Instant,
    findings: Findings,
    closed: bool,
    #[cfg(feature = "consumer")]
    guests: crate::guest::Guests,
    #[cfg(feature = "compression")]
    pub compressor: Option<crate::compression::Compressor>,
}

impl Engine {
    pub fn new(shared: Ref<Shared>, cluster: Cluster, topics: Grid<TopicQueue, Partition>, reserve: Pool) -> Self {
        Self {
            shared,
            cluster,
            topics,
            reserve: reserve.free_pages(),
            spare: reserve,
            producer_id: ProducerId::default(),
            orders: Orders::default(),
            wall_offset: None,
            shortfall: 0,
            waiters_due: Instant::NEVER,
            #[cfg(heap)]
            room_due: Instant::NEVER,
            findings: Findings::default(),
            closed: false,
            #[cfg(feature = "consumer")]
            guests: Default::default(),
            #[cfg(feature = "compression")]
            compressor: None,
        }
    }

    fn partition(&mut self, lane: LaneId) -> &mut Partition {
        self.topics.cell_mut(lane.topic, lane.index())
    }

    fn queue(&mut self, topic: u16) -> &mut TopicQueue {
        self.topics.head_mut(topic)
    }

    /// The first partition of `topic`, at or after `from`, that has any records.
    fn next_busy(&self, topic: u16, from: usize) -> Option<LaneId> {
        let skipped = self.topics.row(topic).1.get(from..)?.iter().position(Partition::is_busy)?;
        Some(LaneId::new(topic, Some((from + skipped) as u16)))
    }

    /// Calls `visit` for each partition of `topic` that has any records.
    fn for_each_busy(&mut self, topic: u16, visit: &mut dyn FnMut(&mut Self, LaneId)) {
        let mut from = 0;
        while let Some(lane) = self.next_busy(topic, from) {
            visit(self, lane);
            from = lane.index() + 1;
        }
    }

    fn take_back(&mut self, out: &mut Outgoing, written: bool) {
        let unanswered = written && self.cluster.config.acks == crate::Acks::None;
        while let Some(loan) = out.give_back() {
            self.partition(LaneId::from_bits(loan.owner)).take_back(loan.pages, unanswered);
        }
    }
}

impl Protocol for Engine {
    fn limit_links(&mut self, limit: usize) {
        self.cluster.limit_links(limit);
    }

    #[cfg(heap)]
    fn links(&self) -> usize {
        self.cluster.links()
    }

    fn advance(&mut self, now: Instant) {
        if !self.closed {
            self.take_turn(now);
        }
    }

    fn rest(&mut self, waker: &Waker) -> Rest {
        if self.closed {
            return Rest::Finished;
        }
        // While a batch lingers, the timer brings the runner back before any newer one is due.
        // While none does, a batch that fills up is behind others, and has to wait for a link anyway.
        let news = if self.findings.lingering { News::SEALED } else { News::OPENED };
        if self.findings.again || !self.shared.ledger(|ledger| ledger.bell.listen(news, waker)) {
            return Rest::Busy;
        }
        Rest::Until(self.cluster.timer.next.min(self.waiters_due))
    }

    fn next_peer(&mut self, link: usize) -> Option<(&str, u16)> {
        self.cluster.next_peer(link)
    }

    fn opened(&mut self, link: usize) {
        self.cluster.opened(link);
    }

    fn next_write(&mut self, link: usize, out: &mut Outgoing) -> bool {
        #[cfg(feature = "consumer")]
        if self.write_for_guest(link, out) {
            return true;
        }
        self.producer_id.write(&mut self.cluster, link, &mut out.writer())
            || self.cluster.write_own(link, &mut out.writer())
            || self.write_records(link, out)
    }

    fn written(&mut self, link: usize, out: &mut Outgoing) {
        self.take_back(out, true);
        self.cluster.written(link);
    }

    fn awaits_reply(&self, link: usize) -> bool {
        self.cluster.awaits_reply(link)
    }

    fn received(&mut self, link: usize, input: &mut &[u8]) -> Result<(), Cause> {
        while let Some(reply) = self.cluster.receive(link, input)? {
            match reply {
                Reply::ProducerId(reply) => self.producer_id.take_reply(&mut self.cluster, reply)?,
                #[cfg(feature = "consumer")]
                Reply::Guest => {
                    if !self.receive_for_guest(link, input)? {
                        break;
                    }
                }
                Reply::Produced { broker, request, topic, partition, code, offset } => {
                    self.take_answer(broker, request, LaneId::new(topic, Some(partition)), code, offset)?;
                }
            }
        }
        Ok(())
    }

    fn hangup(&mut self, link: usize) -> Option<Hangup> {
        self.cluster.hangup(link)
    }

    fn closed(&mut self, link: usize, how: Hangup, out: &mut Outgoing) {
        self.take_back(out, false);
        #[cfg(feature = "consumer")]
        self.tell_guests_closed(Some(link));
        if let Some(broker) = self.cluster.closed(link, how) {
            for partition in self.topics.cells_mut() {
                partition.link_lost(broker, how, &mut self.cluster);
            }
        }
    }
}
