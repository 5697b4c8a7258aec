//! Writing Produce requests.

use super::Engine;
use super::partition::Turn;
use crate::ErrorCode;
use crate::common::codec::Writer;
use crate::common::link::Loans;
use crate::common::storage::Item;
use crate::kafka::accumulator::{Batch, LaneId};
use crate::kafka::client::NodeId;
use crate::kafka::wire::batch::{HEADER_LEN, Header};
use crate::kafka::wire::{self, produce};

/// The request that is being put together.
#[repr(C)]
struct Request<'a, 'w> {
    id: u8,
    /// Whether open batches go along, ready or not. That saves requests later.
    takes_open: bool,
    /// The request can take no more.
    full: bool,
    /// Nor can the write.
    ends_write: bool,
    partitions: u16,
    broker: NodeId,
    /// Bytes of batches in the whole write, before compression.
    write_len: u32,
    /// The most bytes of batches that the link should get in one request, and how many this one has.
    limit: u32,
    len: u32,
    /// Where this request begins in `out`.
    start: usize,
    /// Bytes of records that this request sends from the pool.
    lent: usize,
    out: &'a mut Writer<'w>,
    loans: &'a mut Loans,
}

impl Engine {
    /// Fills `out` with as many requests as the link and the size limit allow.
    pub(super) fn write_records(&mut self, link: usize, out: &mut Writer<'_>, loans: &mut Loans) -> bool {
        let Some(broker) = self.cluster.take_wanted(link) else { return false };
        let request = &mut Request {
            id: 0,
            takes_open: true,
            full: false,
            ends_write: false,
            limit: 0,
            len: 0,
            start: 0,
            partitions: 0,
            broker,
            write_len: 0,
            lent: 0,
            out,
            loans,
        };
        while !request.ends_write
            && let Some((api, correlation, limit)) = self.cluster.next_produce(link)
        {
            (request.id, request.lent, request.partitions) = (correlation as u8, 0, 0);
            let (start, config) = (self.cluster.begin_request(link, api, request.out), &*self.cluster.config);
            (request.full, request.limit, request.len, request.start) = (false, limit, 0, start);
            let (topics_at, mut topics) =
                (produce::write_start(request.out, config.required_acks() as i16, config.request_timeout), 0);
            // Starting at random keeps the size limit from always leaving out the same ones.
            let (count, first) = (self.topics.rows().end, self.cluster.random.next());
            for step in 0..count {
                topics += i32::from(self.write_topic(
                    if self.shared.has_topics() { in_ring(first as u16, step, count) } else { 0 },
                    (first >> 16) as u16,
                    request,
                ));
            }
            if topics == 0 {
                request.out.truncate(start);
                break;
            }
            request.out.patch_i32(topics_at, topics);
            wire::end_request(request.out, start, request.lent);
            let framing = request.out.len() - start;
            self.cluster.sent_produce(link, api, request.partitions, request.len.max((framing + request.lent) as u32));
            request.takes_open &= request.full;
        }
        request.write_len > 0
    }

    /// The most bytes of batches in one write, and the framing of a request for one batch, without the topic's name.
    #[cfg(feature = "compression")]
    pub fn write_sizes(&self) -> (usize, usize) {
        let config = &*self.cluster.config;
        (config.max_request_size.min(self.shared.limits.pool) as usize, produce::framing_len(config.client_id.as_str()))
    }

    #[inline(always)]
    pub(super) fn has_records_for(&mut self, lane: LaneId, broker: NodeId) -> bool {
        self.topics.lane(lane).is_busy() && self.cluster.topics.leader(lane.topic(), lane.index()) == broker
    }

    /// What `lane` may send to `leader` now.
    pub(super) fn turn_of(&mut self, lane: LaneId, leader: NodeId) -> Turn {
        let queue = self.topics.queue(lane);
        if queue.router.count == 0 || queue.is_refused && !self.cluster.timer.reached(queue.retry_at) {
            return Turn::Nothing;
        }
        let (limit, has_backlog) = (queue.router.batch_limit, !queue.backlog.waiting.is_empty());
        let (partition, cluster) = (self.topics.lane(lane), &mut self.cluster);
        let turn = partition.turn(leader, cluster.config.max_in_flight, &mut cluster.timer);
        if turn != Turn::Fresh {
            return turn;
        }
        if partition.identity.is_none() {
            partition.identity = cluster.producer_id.current;
        }
        if partition.identity.is_none() && cluster.config.is_idempotent() {
            return Turn::Nothing;
        }
        let has_sent = partition.has_sent();
        let Some(next) = partition.waiting.front_mut() else {
            return if partition.open.is_some() && !has_backlog { Turn::Open } else { Turn::Nothing };
        };
        next.stamp(&self.wall_origin);
        let must_move = next.must_move(limit) || next.count > partition.max_records;
        // A batch that the broker may soon forget goes alone, so that no other can be repeated unawares because of it.
        if !next.is_memorable(&cluster.timer.now, &self.wall_origin) {
            partition.be_careful();
            if has_sent {
                return Turn::Nothing;
            }
        }
        match must_move {
            false => Turn::Fresh,
            true if self.can_split(lane) => Turn::Piece,
            true => Turn::Nothing,
        }
    }

    /// Whether there are pages for a piece of the oldest waiting batch.
    fn can_split(&mut self, lane: LaneId) -> bool {
        let has_sent = self.topics.lane(lane).has_sent();
        let may_grow =
            if has_sent { !self.shares_pool() || self.reserve.is_ample() } else { self.may_grow(lane.topic(), false) };
        may_grow && self.reserve.has(1 + u32::from(has_sent))
    }

    /// Changes `turn` so that its batch is within `limit` bytes, as far as the rules and the pages allow.
    fn fit(&mut self, lane: LaneId, turn: Turn, limit: u32) -> Option<Turn> {
        let is_refused = self.topics.queue(lane).is_refused;
        let partition = self.topics.lane(lane);
        let (next, has_sent) = (partition.next(turn)?, partition.has_sent());
        let is_corrupt = partition.trouble == Some(ErrorCode::CORRUPT_MESSAGE) && next.is_in_doubt();
        match turn {
            _ if next.count == 1 => {}
            Turn::Resend if next.len > limit || is_corrupt => {
                let is_withdrawn = partition.shrink_resend();
                self.findings.again |= is_withdrawn;
                return (!is_withdrawn).then_some(turn);
            }
            Turn::Fresh if next.len > limit || is_refused => {
                // With no page to split it, a batch waits for those in flight to free one, or else goes whole.
                return if self.can_split(lane) { Some(Turn::Piece) } else { (!has_sent).then_some(turn) };
            }
            _ => {}
        }
        Some(turn)
    }

    /// Whether `request` has room for a batch of `len` bytes. Its first batch may be of any size.
    fn has_room(&self, len: u32, request: &mut Request<'_, '_>) -> bool {
        let config = &*self.cluster.config;
        let too_long = request.write_len > 0 && request.write_len + len > config.max_request_size;
        request.ends_write = too_long || request.loans.is_full() || request.out.room() < produce::PARTITION_LEN;
        #[cfg(feature = "compression")]
        if self.compressor.is_some() && request.write_len > 0 {
            request.ends_write |= !crate::kafka::compression::Compressor::has_room(len, request.out);
        }
        let framed = (request.out.len() - request.start + request.lent + produce::PARTITION_LEN - HEADER_LEN) as u32;
        let is_over = request.len + len > request.limit || framed + len > config.max_framed_request();
        request.full = request.ends_write || request.partitions > 0 && is_over;
        !request.full
    }

    /// The batch that `turn` sends, if it has no sequence number yet. Gives `None` if there is nothing to send.
    fn take_fresh(&mut self, lane: LaneId, turn: Turn, limit: u32) -> Option<Option<Item<Batch>>> {
        let queue = self.topics.queue(lane);
        let is_refused = queue.is_refused;
        if is_refused {
            let pause = self.cluster.config.retry_backoff.after(&mut queue.refused_tries, &mut self.cluster.random);
            queue.retry_at = self.cluster.timer.after(pause);
        }
        let partition = self.topics.lane(lane);
        let max_records = if is_refused { 1 } else { partition.max_records };
        Some(match turn {
            Turn::Piece => Some(self.take_piece(lane, limit, max_records)?),
            Turn::Fresh => partition.waiting.pop_front(),
            _ => None,
        })
    }

    fn write_topic(&mut self, topic: u16, first: u16, request: &mut Request<'_, '_>) -> bool {
        let (start, before) = (request.out.len(), request.partitions);
        // Only a host has so many topics that it pays to look first.
        if cfg!(heap) && (request.full || !self.next_busy(LaneId::new(topic, 0)).is_routed()) {
            return false;
        }
        let count_at = produce::write_topic(request.out, self.cluster.topics.name(topic));
        let count = self.topics.len(topic);
        for step in 0..count {
            let lane = LaneId::new(topic, in_ring(first, step, count));
            if !request.full && self.has_records_for(lane, request.broker) {
                self.write_batch(lane, request);
            }
        }
        match request.partitions - before {
            0 => request.out.truncate(start),
            written => request.out.patch_i32(count_at, written.into()),
        }
        request.partitions > before
    }

    #[inline(never)]
    fn write_batch(&mut self, lane: LaneId, request: &mut Request<'_, '_>) -> Option<()> {
        let mut turn = self.turn_of(lane, request.broker);
        if turn == Turn::Open && request.takes_open {
            match () {
                #[cfg(heap)]
                _ if self.shared.limits.is_host() => self.pull_from(lane, request.broker),
                _ => self.pull(lane),
            }
            // If it proves unfit to go now, no write calls for another turn, and the link would be kept from others.
            self.findings.again = true;
            turn = self.turn_of(lane, request.broker);
        }
        let turn = self.fit(lane, turn, request.limit)?;
        let next = self.topics.lane(lane).next(turn)?;
        // A piece is within the limit, unless its first record alone is not.
        let len = if turn == Turn::Piece { next.len.min(request.limit.max(next.first_len())) } else { next.len };
        self.has_room(HEADER_LEN as u32 + len, request).then_some(())?;
        let fresh = self.take_fresh(lane, turn, request.limit)?;
        let partition = self.topics.lane(lane);
        let (identity, is_probing) = (partition.identity, partition.is_probing());
        let batch = partition.launch(fresh, request.broker, request.id)?;
        batch.finish();
        batch.unstamp();
        let (count, len, max_timestamp) = match is_probing {
            true => (1, batch.first_len(), batch.base_time),
            false => (batch.count, batch.len, batch.max_time),
        };
        let (records, codec, records_len) = (batch.chain.view(len), 0, len);
        #[cfg(feature = "compression")]
        let (codec, records_len) = (self.compressor.as_mut())
            .and_then(|compressor| compressor.compress(records, request.out))
            .unwrap_or((codec, records_len));
        produce::write_partition(request.out, lane.index(), records_len);
        let (base_timestamp, sequence) = (batch.base_time, batch.sequence);
        let header = Header { count, codec, records_len, base_timestamp, max_timestamp, identity, sequence };
        header.write(request.out, records.chunks(), &*self.shared.platform);
        #[cfg(feature = "metrics")]
        {
            self.shared.lock(|state| state.counters.count_sent(batch, records_len));
            batch.attempted = true;
        }
        let lent = if codec == 0 { len } else { 0 };
        request.loans.borrow(request.out.len(), lane.0, core::mem::take(&mut batch.chain), lent);
        request.lent += lent as usize;
        request.write_len += HEADER_LEN as u32 + len;
        request.len += HEADER_LEN as u32 + len;
        request.partitions += 1;
        Some(())
    }
}

/// The number that is `step` on from `first`, in a ring of `count`.
#[inline(always)]
fn in_ring(first: u16, step: u16, count: u16) -> u16 {
    ((u32::from(first) + u32::from(step)) % u32::from(count)) as u16
}
