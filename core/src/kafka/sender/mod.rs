//! The runner's side of producing: sequences, retries, deadlines and outcomes. It does no I/O and reads no clock of
//! its own accord; the link loop drives it through [`Protocol`].

mod answer;
#[cfg(heap)]
mod bulk;
mod control;
mod expiry;
mod flushes;
mod intake;
#[cfg(feature = "consumer")]
mod managers;
mod moving;
mod partition;
mod refusal;
mod request;
mod rerouting;
mod reserve;
mod room;
mod sent;
mod settle;
mod turn;

use core::task::Waker;

pub(crate) use partition::Partition;
use reserve::Reserve;

use crate::common::ledger::{Access, WakeReasons};
use crate::common::link::{Hangup, Outgoing, Protocol, Rest};
use crate::common::outage_log::FailureLog;
use crate::common::pool::Pool;
use crate::common::storage::{Grid, Ref};
use crate::common::time::Timer;
use crate::kafka::accumulator::{RecordCursor, Router, TopicPartition};
use crate::kafka::client::{Client, Refusal};
use crate::kafka::shared::Shared;
use crate::kafka::wire::{metadata, produce};
use crate::{Cause, ErrorCode, Instant, Timestamp};

/// The runner's part of one topic.
#[derive(Default)]
pub(crate) struct TopicQueue {
    /// A caller waits for metadata.
    inquiry: bool,
    /// Its senders lack room, so its batches do not linger.
    is_short: bool,
    /// The broker has taken one of its batches, and refused none since.
    is_accepted: bool,
    /// The broker refuses its batches, so only one is tried at a time, at `retry_at`.
    is_refused: bool,
    refused_tries: u16,
    /// A refusal that has come since the last turn.
    new_refusal: Option<ErrorCode>,
    /// The last refusal of any of its records.
    last_refusal: Option<Refusal>,
    /// The count of partitions for which its records were routed.
    placed_for: u16,
    /// Pages that it has given up since the senders were last told, less those that moves have added to it.
    freed: i32,
    retry_at: Instant,
    /// Routes the backlog. Its count and batch limit are the ones that senders have been given.
    router: Router,
    /// Here wait unrouted batches, and behind them any newer ones, which must not overtake.
    backlog: Partition,
}

/// What one turn has found out.
#[derive(Default)]
struct TurnState {
    /// Some record has no outcome yet.
    busy: bool,
    /// Some open batch waits for nothing but its linger.
    lingering: bool,
    /// Waiters may be able to go on.
    progress: bool,
    /// It has left work for another turn.
    again: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    Running,
    /// Every link is closed, and the next turn is the last.
    Ending,
    Ended,
}

#[repr(C)] // What is used most comes first, where a device reaches it with its shortest instructions.
pub(crate) struct Sender {
    turn: TurnState,
    stage: Stage,
    /// The count of the callers' resumes, and of their flushes.
    resumes: u8,
    generation: u32,
    /// Every record of an earlier generation has its outcome.
    flushed: u32,
    /// Some record that has no outcome yet has been refused.
    has_refusal: bool,
    shared: Ref<Shared>,
    topics: Grid<TopicQueue, Partition>,
    reserve: Reserve,
    /// Pages that senders lack. While there are any, nothing lingers.
    shortfall: u32,
    /// The partition whose bad records were last marked, and how far that has got.
    marking: (TopicPartition, RecordCursor),
    wall_origin: Option<Timestamp>,
    client: Client,
    failure_log: FailureLog,
    /// When senders must be woken for pages that have come free.
    #[cfg(heap)]
    room_due: Instant,
    #[cfg(feature = "consumer")]
    managers: crate::kafka::request_manager::RequestManagers,
    pub compressor: crate::kafka::compression::Compressor,
}

impl Sender {
    pub fn new(shared: Ref<Shared>, client: Client, topics: Grid<TopicQueue, Partition>, reserve: Pool) -> Self {
        Self {
            turn: TurnState::default(),
            stage: Stage::Running,
            resumes: 0,
            generation: 0,
            flushed: 0,
            has_refusal: false,
            reserve: Reserve::new(shared.clone(), reserve),
            shared,
            topics,
            shortfall: 0,
            marking: Default::default(),
            wall_origin: None,
            client,
            failure_log: FailureLog::default(),
            #[cfg(heap)]
            room_due: Instant::NEVER,
            #[cfg(feature = "consumer")]
            managers: Default::default(),
            compressor: Default::default(),
        }
    }

    /// The first partition from `tp` on that has any records or, after the last, the topic's backlog.
    fn next_busy(&self, mut tp: TopicPartition) -> TopicPartition {
        let partitions = self.topics.row(tp.topic()).1;
        while let Some(partition) = partitions.get(usize::from(tp.index())) {
            if partition.is_busy() {
                return tp;
            }
            tp = tp.next();
        }
        TopicPartition::unrouted(tp.topic())
    }

    fn take_back(&mut self, out: &mut Outgoing, written: bool) {
        let unanswered = written && self.client.config.required_acks() == crate::Acks::None;
        while let Some(loan) = out.give_back() {
            self.topics.partition(TopicPartition(loan.owner)).sent.take_back(loan.pages, unanswered);
        }
    }
}

impl Grid<TopicQueue, Partition> {
    /// The partition `tp` or, if the topic has no such partition, the topic's backlog.
    #[inline]
    fn partition(&mut self, tp: TopicPartition) -> &mut Partition {
        self.cell_or_head(tp.topic(), tp.index()).unwrap_or_else(|queue| &mut queue.backlog)
    }

    #[inline]
    fn queue(&mut self, tp: TopicPartition) -> &mut TopicQueue {
        self.head_mut(tp.topic())
    }
}

impl Protocol for Sender {
    #[inline(never)]
    fn limit_links(&mut self, limit: usize) {
        self.client.limit_links(limit);
    }

    #[cfg(heap)]
    fn links(&self) -> usize {
        self.client.links()
    }

    #[inline(never)]
    fn advance(&mut self, now: Instant) {
        if self.stage != Stage::Ended {
            self.take_turn(now);
        }
    }

    fn timer(&mut self) -> &mut Timer {
        &mut self.client.timer
    }

    #[inline(never)]
    fn rest(&mut self, waker: &Waker) -> Rest {
        // While a batch lingers, the timer brings the runner back before any newer one is due.
        // While none does, a batch that fills up is behind others, and has to wait for a link anyway.
        let reasons = if self.turn.lingering { WakeReasons::SEALED } else { WakeReasons::OPENED };
        match self.stage {
            Stage::Ended => Rest::Finished,
            _ if !self.turn.again && self.shared.listen(reasons, waker, &mut self.client.timer) => Rest::Idle,
            _ => Rest::Busy,
        }
    }

    #[inline(never)]
    fn next_peer(&mut self, link: usize) -> Option<(&str, u16)> {
        self.client.next_peer(link)
    }

    fn opened(&mut self, link: usize) {
        self.client.opened(link);
    }

    #[inline(never)]
    fn next_write(&mut self, link: usize, out: &mut Outgoing) -> bool {
        let (mut writer, loans) = out.split();
        #[cfg(feature = "consumer")]
        if self.write_for_manager(link, &mut writer) {
            return true;
        }
        self.client.write_own(link, &mut writer) || self.write_records(link, &mut writer, loans)
    }

    fn written(&mut self, link: usize, out: &mut Outgoing) {
        self.take_back(out, true);
        self.client.written(link);
    }

    fn awaits_reply(&self, link: usize) -> bool {
        self.client.awaits_reply(link)
    }

    #[inline(never)]
    fn received(&mut self, link: usize, input: &mut &[u8]) -> Result<(), Cause> {
        let reply = &mut self.client.replies(link).resume(input);
        while let Some(key) = self.client.begin_reply(link, reply)? {
            match key {
                produce::KEY => self.receive_produce(link, reply)?,
                metadata::KEY => {
                    while let Some(event) = metadata::read(reply) {
                        self.client.take_metadata(link, event, reply.remaining())?;
                        #[cfg(feature = "consumer")]
                        if let metadata::Event::Partition { index, leader } = event {
                            self.tell_managers_leader(link, index, leader);
                        }
                    }
                }
                #[cfg(feature = "consumer")]
                _ if crate::kafka::wire::Api::classic(key, 0).is_for_managers() => {
                    while self.receive_for_manager(link, reply)? {}
                }
                _ => self.client.receive_own(link, key, reply)?,
            }
            if !reply.end()? {
                break;
            }
            self.client.end_reply(link)?;
            #[cfg(feature = "consumer")]
            self.tell_managers_broker_gone();
        }
        *input = self.client.replies(link).suspend(reply);
        Ok(())
    }

    fn hangup(&mut self, link: usize) -> Option<Hangup> {
        self.client.hangup(link)
    }

    fn closed(&mut self, link: usize, how: Hangup, out: &mut Outgoing) {
        let withheld = out.withheld() as u32;
        self.take_back(out, false);
        #[cfg(feature = "consumer")]
        self.tell_managers_closed(Some(link));
        if let Some(lost) = self.client.closed(link, how, withheld) {
            for partition in self.topics.cells_mut() {
                partition.link_lost(&lost, how, &mut self.client);
            }
        }
    }
}
