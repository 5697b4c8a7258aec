//! Writing Produce requests, and taking in their answers.

use super::Engine;
use super::partition::{Partition, Turn};
use crate::accumulator::{Batch, Clock, LaneId, Progress};
use crate::cluster::NodeId;
use crate::link::Outgoing;
use crate::wire::batch::{HEADER_LEN, Header, Identity};
use crate::wire::{self, produce};
use crate::{Acks, Cause, ErrorCode, Instant};

/// Brokers forget a producer a day after the timestamp of its last batch. This leaves an hour for clocks to differ.
const BROKER_MEMORY_MILLIS: i64 = 23 * 3_600_000;

/// The request that is being put together.
struct Request {
    broker: NodeId,
    id: u8,
    /// Whether open batches go along, ready or not. That saves requests later.
    takes_open: bool,
    /// Bytes of batches in the whole write, before compression.
    write_len: u32,
    /// Bytes of records that this request sends from the pool.
    lent: usize,
    partitions: u16,
    /// The write can take no more.
    full: bool,
}

impl Engine {
    /// Fills `out` with as many requests as the link and the size limit allow.
    pub(super) fn write_records(&mut self, link: usize, out: &mut Outgoing) -> bool {
        let Some(broker) = self.cluster.take_wanted(link) else { return false };
        let answered = self.cluster.config.acks != Acks::None;
        let mut request =
            Request { broker, id: 0, takes_open: true, write_len: 0, lent: 0, partitions: 0, full: false };
        while let Some((api, correlation)) = self.cluster.next_produce(link).filter(|_| !request.full) {
            (request.id, request.lent, request.partitions) = (correlation as u8, 0, 0);
            let (config, mut writer) = (&*self.cluster.config, out.writer());
            let correlation = if answered { correlation.into() } else { wire::UNANSWERED };
            let start = wire::begin_request(&mut writer, api, correlation, config.client_id.as_str());
            let topics_at = produce::write_start(&mut writer, config.acks as i16, config.request_timeout);
            // Starting at random keeps the size limit from always leaving out the same ones.
            let mut topics = 0;
            for topic in self.cluster.random.rotation(self.topics.rows().end) {
                topics += i32::from(self.write_topic(topic, &mut request, out));
            }
            if topics == 0 {
                out.writer().truncate(start);
                break;
            }
            out.writer().patch_i32(topics_at, topics);
            wire::end_request(&mut out.writer(), start, request.lent);
            self.cluster.sent_produce(link, api, request.partitions, answered);
            request.takes_open = false;
        }
        request.write_len > 0
    }

    /// The most bytes of batches in one write, and the framing of a request for one batch, without the topic's name.
    #[cfg(feature = "compression")]
    pub fn write_sizes(&self) -> (usize, usize) {
        let config = &*self.cluster.config;
        (config.max_request_size.min(self.shared.limits.pool) as usize, produce::framing_len(config.client_id.as_str()))
    }

    /// Takes in the broker's answer for one batch.
    pub(super) fn take_answer(
        &mut self,
        broker: NodeId,
        request: u8,
        lane: LaneId,
        code: ErrorCode,
        offset: i64,
    ) -> Result<(), Cause> {
        let (now, idempotent) = (self.cluster.now(), self.cluster.config.is_idempotent());
        let partition = self.topics.row_mut(lane.topic).1.get_mut(lane.index()).ok_or(Cause::Malformed)?;
        let (batch, is_oldest) = partition.answered(broker, request).ok_or(Cause::Malformed)?;
        if matches!(code, ErrorCode::NONE | ErrorCode::DUPLICATE_SEQUENCE_NUMBER) {
            let remembered = idempotent && is_memorable(batch, now, self.wall_offset);
            batch.deliver(if code == ErrorCode::NONE { offset } else { -1 });
            batch.may_repeat |= batch.maybe_written && !remembered;
            partition.succeeded(remembered, now);
            return Ok(());
        }

        let cause = Cause::Broker(code);
        let misnumbered = matches!(code, ErrorCode::OUT_OF_ORDER_SEQUENCE_NUMBER | ErrorCode::UNKNOWN_PRODUCER_ID);
        let too_large = matches!(code, ErrorCode::MESSAGE_TOO_LARGE | ErrorCode::RECORD_LIST_TOO_LARGE);
        let split = (too_large && batch.count() > 1).then_some(batch.len);
        let retried = misnumbered || code.is_retriable();
        batch.maybe_written |= !code.proves_not_written();
        batch.progress = if retried || split.is_some() { Progress::Queued } else { Progress::Failed(cause) };
        if code.spoils_producer_id() {
            partition.spoil_id();
        }
        // Behind an unresolved batch, an error may be no more than its echo. This one gets its own turn later.
        if is_oldest {
            if misnumbered || split.is_some() {
                partition.break_numbering();
            }
            if retried {
                partition.attempt_failed(cause, &mut self.cluster);
            }
            self.cluster.report(cause);
        }
        if code.outdates_metadata() {
            self.cluster.topics.outdate(lane.topic);
        }
        if let Some(len) = split {
            self.shrink_batches(lane.topic, len / 2);
        }
        Ok(())
    }

    /// What `lane` may send to `leader` now, were there a batch at hand.
    pub(super) fn turn_of(&mut self, lane: LaneId, leader: NodeId) -> Turn {
        let partition = self.topics.cell_mut(lane.topic, lane.index());
        let config = &*self.cluster.config;
        let has_id =
            partition.identity != Identity::NONE || self.producer_id.current.is_some() || !config.is_idempotent();
        match partition.turn(leader, config.max_in_flight, &mut self.cluster.timer) {
            Turn::Fresh if !has_id || !self.can_take_fresh(lane) => Turn::Nothing,
            turn => turn,
        }
    }

    fn write_topic(&mut self, topic: u16, request: &mut Request, out: &mut Outgoing) -> bool {
        let (start, before) = (out.writer().len(), request.partitions);
        if request.full || self.next_busy(topic, 0).is_none() {
            return false;
        }
        let count_at = produce::write_topic(&mut out.writer(), self.cluster.topics.name(topic));
        let count = self.cluster.topics.state(topic).count;
        for partition in self.cluster.random.rotation(count) {
            // Metadata may have added partitions that no turn has set up yet.
            let busy = self.topics.row(topic).1.get(usize::from(partition)).is_some_and(Partition::is_busy);
            if busy && !request.full && self.cluster.topics.leader(topic, partition) == request.broker {
                self.write_batch(LaneId::new(topic, Some(partition)), request, out);
            }
        }
        match request.partitions - before {
            0 => out.writer().truncate(start),
            written => out.writer().patch_i32(count_at, written.into()),
        }
        request.partitions > before
    }

    fn write_batch(&mut self, lane: LaneId, request: &mut Request, out: &mut Outgoing) -> Option<()> {
        let turn = self.turn_of(lane, request.broker);
        if turn == Turn::Fresh && self.partition(lane).waiting.is_empty() {
            self.partition(lane).open.filter(|_| request.takes_open)?;
            self.queue(lane.topic).backlog.is_empty().then(|| self.pull(lane))?;
        }
        let (now, wall_offset, limit) =
            (self.cluster.now(), self.wall_offset, self.queue(lane.topic).router.batch_limit);
        let partition = self.partition(lane);
        let has_sent = partition.has_sent();
        let next = partition.next_mut(turn)?;
        next.stamp(wall_offset);
        let len =
            HEADER_LEN as u32 + if turn == Turn::Fresh && next.count() > 1 { next.len.min(limit) } else { next.len };
        // A batch that the broker may soon forget goes alone, so that no other can be repeated unawares because of it.
        if turn == Turn::Fresh && !is_memorable(next, now, wall_offset) {
            partition.be_careful();
            (!has_sent).then_some(())?;
        }
        let too_long = request.write_len > 0 && request.write_len + len > self.cluster.config.max_request_size;
        request.full = too_long || !out.can_borrow() || out.writer().room() < produce::PARTITION_LEN;
        #[cfg(feature = "compression")]
        if self.compressor.is_some() && request.write_len > 0 {
            request.full |= !crate::compression::Compressor::has_room(len, &out.writer());
        }
        (!request.full).then_some(())?;

        let fresh = if turn == Turn::Fresh { Some(self.take_fresh(lane)?) } else { None };
        let partition = self.topics.cell_mut(lane.topic, lane.index());
        if partition.identity == Identity::NONE {
            partition.identity = self.producer_id.current.unwrap_or(Identity::NONE);
        }
        let identity = partition.identity;
        let (batch, sequence) = partition.launch(fresh, request.broker, request.id)?;
        batch.finish();
        let (codec, records_len) = (0, batch.len);
        #[cfg(feature = "compression")]
        let (codec, records_len) = (self.compressor.as_mut())
            .and_then(|compressor| compressor.compress(batch.records(), &mut out.writer()))
            .unwrap_or((codec, records_len));
        #[cfg(feature = "metrics")]
        {
            self.shared.lock(|state| state.counters.count_sent(batch, records_len));
            batch.attempted = true;
        }
        let header = Header {
            count: batch.count(),
            codec,
            records_len,
            base_timestamp: batch.base_time,
            max_timestamp: batch.max_time,
            identity,
            sequence,
        };
        produce::write_partition(&mut out.writer(), lane.partition()?, records_len);
        header.write(&mut out.writer(), batch.chain.chunks(), &*self.shared.platform);
        out.borrow(lane.to_bits(), core::mem::take(&mut batch.chain));
        request.write_len += HEADER_LEN as u32 + batch.len;
        request.partitions += 1;
        match codec {
            #[cfg(feature = "compression")]
            1.. => out.omit_last_loan(),
            _ => request.lent += records_len as usize,
        }
        Some(())
    }
}

/// Whether a broker that has appended `batch` still knows the producer by it.
fn is_memorable(batch: &Batch, now: Instant, wall_offset: Option<i64>) -> bool {
    let wall = wall_offset.map(|offset| now.as_millis() as i64 + offset);
    batch.clock == Clock::Wall && wall.is_some_and(|wall| batch.max_time > wall - BROKER_MEMORY_MILLIS)
}
