//! Writing Produce requests.

use super::Engine;
use super::partition::Turn;
use crate::accumulator::LaneId;
use crate::cluster::NodeId;
use crate::link::Loans;
use crate::wire::batch::{HEADER_LEN, Header};
use crate::wire::{self, Writer, produce};

/// The request that is being put together.
#[repr(C)]
struct Request<'a, 'w> {
    id: u8,
    /// Whether open batches go along, ready or not. That saves requests later.
    takes_open: bool,
    /// The write can take no more.
    full: bool,
    partitions: u16,
    broker: NodeId,
    /// Bytes of batches in the whole write, before compression.
    write_len: u32,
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
            partitions: 0,
            broker,
            write_len: 0,
            lent: 0,
            out,
            loans,
        };
        while !request.full
            && let Some((api, correlation)) = self.cluster.next_produce(link)
        {
            (request.id, request.lent, request.partitions) = (correlation as u8, 0, 0);
            let (start, config) = (self.cluster.begin_request(link, api, request.out), &*self.cluster.config);
            let (topics_at, mut topics) =
                (produce::write_start(request.out, config.acks as i16, config.request_timeout), 0);
            // Starting at random keeps the size limit from always leaving out the same ones.
            let (count, first) = (self.topics.rows().end, self.cluster.random.next());
            for step in 0..count {
                topics +=
                    i32::from(self.write_topic(in_ring(first as u16, step, count), (first >> 16) as u16, request));
            }
            if topics == 0 {
                request.out.truncate(start);
                break;
            }
            request.out.patch_i32(topics_at, topics);
            wire::end_request(request.out, start, request.lent);
            self.cluster.sent_produce(link, api, request.partitions);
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

    #[inline(always)]
    pub(super) fn has_records_for(&mut self, lane: LaneId, broker: NodeId) -> bool {
        self.topics.lane(lane).is_busy() && self.cluster.topics.leader(lane.topic(), lane.index()) == broker
    }

    /// What `lane` may send to `leader` now.
    pub(super) fn turn_of(&mut self, lane: LaneId, leader: NodeId) -> Turn {
        let queue = self.topics.queue(lane);
        let (limit, has_backlog) = (queue.router.batch_limit, !queue.backlog.waiting.is_empty());
        let (partition, cluster) = (self.topics.lane(lane), &mut self.cluster);
        let turn = partition.turn(leader, cluster.config.max_in_flight, &mut cluster.timer);
        if turn != Turn::Fresh {
            return turn;
        }
        if partition.identity.is_none() {
            partition.identity = cluster.producer_id.current;
        }
        if partition.identity.is_none() && cluster.config.is_idempotent {
            return Turn::Nothing;
        }
        let has_sent = partition.has_sent();
        let Some(next) = partition.waiting.front_mut() else {
            return if partition.open.is_some() && !has_backlog { Turn::Open } else { Turn::Nothing };
        };
        next.stamp(&self.wall_origin);
        let must_move = next.must_move(limit);
        // A batch that the broker may soon forget goes alone, so that no other can be repeated unawares because of it.
        if !next.is_memorable(&cluster.timer.now, &self.wall_origin) {
            partition.be_careful();
            if has_sent {
                return Turn::Nothing;
            }
        }
        match must_move {
            false => Turn::Fresh,
            true if self.reserve.has(1 + u32::from(has_sent)) => Turn::Piece,
            true => Turn::Nothing,
        }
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
        let partition = self.topics.lane(lane);
        let len = HEADER_LEN as u32 + partition.next(turn)?.len;
        let too_long = request.write_len > 0 && request.write_len + len > self.cluster.config.max_request_size;
        request.full = too_long || request.loans.is_full() || request.out.room() < produce::PARTITION_LEN;
        #[cfg(feature = "compression")]
        if self.compressor.is_some() && request.write_len > 0 {
            request.full |= !crate::compression::Compressor::has_room(len, request.out);
        }
        let fresh = match turn {
            _ if request.full => return None,
            Turn::Piece => Some(self.take_piece(lane)?),
            Turn::Fresh => partition.waiting.pop_front(),
            _ => None,
        };
        let partition = self.topics.lane(lane);
        let identity = partition.identity;
        let (batch, sequence) = partition.launch(fresh, request.broker, request.id)?;
        batch.finish();
        batch.unstamp();
        let (codec, records_len) = (0, batch.len);
        #[cfg(feature = "compression")]
        let (codec, records_len) = (self.compressor.as_mut())
            .and_then(|compressor| compressor.compress(batch.records(), request.out))
            .unwrap_or((codec, records_len));
        #[cfg(feature = "metrics")]
        {
            self.shared.lock(|state| state.counters.count_sent(batch, records_len));
            batch.attempted = true;
        }
        produce::write_partition(request.out, lane.index(), records_len);
        let header = Header {
            count: batch.count,
            codec,
            records_len,
            base_timestamp: batch.base_time,
            max_timestamp: batch.max_time,
            identity,
            sequence,
        };
        header.write(request.out, batch.chain.chunks(), &*self.shared.platform);
        request.loans.borrow(request.out.len(), lane.0, core::mem::take(&mut batch.chain));
        request.write_len += HEADER_LEN as u32 + batch.len;
        request.partitions += 1;
        match codec {
            #[cfg(feature = "compression")]
            1.. => request.loans.omit_last(),
            _ => request.lent += records_len as usize,
        }
        Some(())
    }
}

/// The number that is `step` on from `first`, in a ring of `count`.
#[inline(always)]
fn in_ring(first: u16, step: u16, count: u16) -> u16 {
    ((u32::from(first) + u32::from(step)) % u32::from(count)) as u16
}
