//! Writing Produce requests.

use super::Sender;
use super::partition::NextBatch;
use crate::ErrorCode;
use crate::common::codec::Writer;
use crate::common::link::Loans;
use crate::kafka::accumulator::TopicPartition;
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

impl Sender {
    /// Fills `out` with as many requests as the link and the size limit allow.
    pub(super) fn write_records(&mut self, link: usize, out: &mut Writer<'_>, loans: &mut Loans) -> bool {
        let Some(broker) = self.client.take_wanted(link) else { return false };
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
            && let Some((api, correlation, limit)) = self.client.next_produce(link)
        {
            (request.id, request.lent, request.partitions) = (correlation as u8, 0, 0);
            let (start, config) = (self.client.begin_request(link, api, request.out), &*self.client.config);
            (request.full, request.limit, request.len, request.start) = (false, limit, 0, start);
            let fields = produce::Request { acks: config.required_acks() as i16, timeout: config.request_timeout };
            let (topic_array, mut topics) = (fields.begin(request.out), 0);
            // Starting at random keeps the size limit from always leaving out the same ones.
            let (count, first) = (self.topics.rows().end, self.client.random.next());
            for step in 0..count {
                topics += u32::from(self.write_topic(
                    if self.shared.has_topics() { in_ring(first as u16, step, count) } else { 0 },
                    (first >> 16) as u16,
                    request,
                ));
            }
            if topics == 0 {
                request.out.truncate(start);
                break;
            }
            topic_array.end(request.out, topics);
            wire::end_request(request.out, start, request.lent);
            let framing = request.out.len() - start;
            self.client.sent_produce(link, api, request.partitions, request.len.max((framing + request.lent) as u32));
            request.takes_open &= request.full;
        }
        request.write_len > 0
    }

    /// The most bytes of batches in one write, and the framing of a request for one batch, without the topic's name.
    #[cfg(feature = "compression")]
    pub fn write_sizes(&self) -> (usize, usize) {
        let config = &*self.client.config;
        (config.max_request_size.min(self.shared.limits.pool) as usize, produce::framing_len(config.client_id.as_str()))
    }

    #[inline(always)]
    pub(super) fn has_records_for(&mut self, tp: TopicPartition, broker: NodeId) -> bool {
        self.topics.partition(tp).is_busy() && self.client.topics.leader(tp.topic(), tp.index()) == broker
    }

    /// What `tp` may send to `leader` now.
    pub(super) fn next_batch(&mut self, tp: TopicPartition, leader: NodeId) -> NextBatch {
        let queue = self.topics.queue(tp);
        if queue.router.count == 0 || queue.is_refused && !self.client.timer.is_past_or_arm(queue.retry_at) {
            return NextBatch::Nothing;
        }
        let (limit, has_backlog) = (queue.router.batch_limit, !queue.backlog.waiting.is_empty());
        let (partition, client) = (self.topics.partition(tp), &mut self.client);
        let choice = partition.next_batch(leader, client.config.max_in_flight, &mut client.timer);
        if choice != NextBatch::New {
            return choice;
        }
        if partition.producer.is_none() {
            partition.producer = client.producer_id.current;
        }
        if partition.producer.is_none() && client.config.is_idempotent() {
            return NextBatch::Nothing;
        }
        let has_sent = partition.has_sent();
        let Some(next) = partition.waiting.front_mut() else {
            return if partition.open.is_some() && !has_backlog { NextBatch::Open } else { NextBatch::Nothing };
        };
        next.stamp(&self.wall_origin);
        let must_move = next.must_move(limit) || next.count > partition.max_records;
        // A batch that the broker may soon forget goes alone, so that no other can be repeated unawares because of it.
        if !next.within_dedup_window(&client.timer.now, &self.wall_origin) {
            partition.limit_to_one();
            if has_sent {
                return NextBatch::Nothing;
            }
        }
        match must_move {
            false => NextBatch::New,
            true if self.can_split(tp) => NextBatch::Piece,
            true => NextBatch::Nothing,
        }
    }

    /// Whether there are pages for a piece of the oldest waiting batch.
    fn can_split(&mut self, tp: TopicPartition) -> bool {
        let has_sent = self.topics.partition(tp).has_sent();
        let may_grow =
            if has_sent { !self.shares_pool() || self.reserve.is_ample() } else { self.may_grow(tp.topic(), false) };
        may_grow && self.reserve.has(1 + u32::from(has_sent))
    }

    /// Changes `choice` so that its batch is within `limit` bytes, as far as the rules and the pages allow.
    #[inline(never)]
    fn fit(&mut self, tp: TopicPartition, choice: NextBatch, limit: u32) -> Option<NextBatch> {
        let is_refused = self.topics.queue(tp).is_refused;
        let partition = self.topics.partition(tp);
        let (Some(next), has_sent) = (partition.next(choice), partition.has_sent()) else { return Some(choice) };
        let is_corrupt = partition.trouble == ErrorCode::CORRUPT_MESSAGE && next.is_in_doubt();
        match choice {
            _ if next.count == 1 => {}
            NextBatch::Resend if next.len > limit || is_corrupt => {
                let is_withdrawn = partition.shrink_resend();
                self.turn.again |= is_withdrawn;
                return (!is_withdrawn).then_some(choice);
            }
            NextBatch::New if next.len > limit || is_refused => {
                // With no page to split it, a batch waits for those in flight to free one, or else goes whole.
                let waits = has_sent || self.shares_pool() && self.has_batch_out(tp.topic());
                return if self.can_split(tp) { Some(NextBatch::Piece) } else { (!waits).then_some(choice) };
            }
            _ => {}
        }
        Some(choice)
    }

    /// Whether `request` has room for a batch of `len` bytes. Its first batch may be of any size.
    fn has_room(&self, len: u32, request: &mut Request<'_, '_>) -> bool {
        let config = &*self.client.config;
        let too_long = request.write_len > 0 && request.write_len + len > config.max_request_size;
        request.ends_write = too_long || request.loans.is_full() || request.out.room() < produce::PARTITION_LEN;
        request.ends_write |= request.write_len > 0 && !self.compressor.has_room(len, request.out);
        let framed = (request.out.len() - request.start + request.lent + produce::PARTITION_LEN - HEADER_LEN) as u32;
        let is_over = request.len + len > request.limit || framed + len > config.max_framed_request();
        request.full = request.ends_write || request.partitions > 0 && is_over;
        !request.full
    }

    /// Splits a piece of up to `limit` bytes off the oldest waiting batch, and leaves it at the front.
    fn split_oldest(&mut self, tp: TopicPartition, limit: u32) -> Option<()> {
        let max_records = if self.topics.queue(tp).is_refused { 1 } else { self.topics.partition(tp).max_records };
        let piece = self.take_piece(tp, limit, max_records)?;
        self.topics.partition(tp).waiting.push_front(piece);
        Some(())
    }

    fn write_topic(&mut self, topic: u16, first: u16, request: &mut Request<'_, '_>) -> bool {
        let (start, before) = (request.out.len(), request.partitions);
        // Only a host has so many topics that it pays to look first.
        if cfg!(heap) && (request.full || !self.next_busy(TopicPartition::new(topic, 0)).is_routed()) {
            return false;
        }
        let partition_array = produce::begin_topic(request.out, self.client.topics.name(topic));
        let count = self.topics.len(topic);
        for step in 0..count {
            let tp = TopicPartition::new(topic, in_ring(first, step, count));
            if !request.full && self.has_records_for(tp, request.broker) {
                self.write_batch(tp, request);
            }
        }
        match request.partitions - before {
            0 => request.out.truncate(start),
            written => partition_array.end(request.out, written.into()),
        }
        request.partitions > before
    }

    #[inline(never)]
    fn write_batch(&mut self, tp: TopicPartition, request: &mut Request<'_, '_>) -> Option<()> {
        let mut choice = self.next_batch(tp, request.broker);
        if choice == NextBatch::Open && request.takes_open {
            match () {
                #[cfg(heap)]
                _ if self.shared.limits.is_host() => self.pull_from(tp, request.broker),
                _ => self.pull(tp),
            }
            // If it proves unfit to go now, no write calls for another turn, and the link would be kept from others.
            self.turn.again = true;
            choice = self.next_batch(tp, request.broker);
        }
        choice = self.fit(tp, choice, request.limit)?;
        if choice == NextBatch::Piece {
            self.split_oldest(tp, request.limit)?;
            // The piece may hold only old records, and then has to go alone.
            choice = self.next_batch(tp, request.broker);
        }
        let len = self.topics.partition(tp).next(choice)?.len;
        self.has_room(HEADER_LEN as u32 + len, request).then_some(())?;
        let queue = self.topics.queue(tp);
        if queue.is_refused {
            let pause = self.client.config.retry_backoff.after(&mut queue.refused_tries, &mut self.client.random);
            queue.retry_at = self.client.timer.after(pause);
        }
        let partition = self.topics.partition(tp);
        let new = if choice == NextBatch::New { partition.waiting.pop_front() } else { None };
        let (producer, probe) = (partition.producer, partition.probe());
        let batch = partition.launch(new, request.broker, request.id)?;
        batch.finish();
        batch.unstamp();
        let (sequence, count) = probe.unwrap_or((batch.sequence, batch.count));
        let (len, max_timestamp) = if probe.is_some() { batch.measure(count) } else { (batch.len, batch.max_time) };
        let records = batch.chain.view(len);
        let (codec, records_len) = self.compressor.compress(records, request.out).unwrap_or((0, len));
        produce::write_partition(request.out, tp.index(), records_len);
        let base_timestamp = batch.base_time;
        let header = Header { count, codec, records_len, base_timestamp, max_timestamp, producer, sequence };
        header.write(request.out, records.chunks(), &*self.shared.platform);
        #[cfg(feature = "metrics")]
        {
            self.shared.lock(|state| state.counters.count_sent(batch, records_len));
            batch.attempted = true;
        }
        let lent = if codec == 0 { len } else { 0 };
        request.loans.borrow(request.out.len(), tp.0, core::mem::take(&mut batch.chain), lent);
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
