//! The step from *frozen* to *numbered*, and the producer id and epochs that batches are numbered under.
//!
//! A broker keeps a producer's state for each partition. So each partition has an epoch of its own, and only the
//! sequencer changes it.

use core::mem;

use super::partition::{Partition, Restart};
use crate::common::codec::Writer;
use crate::common::storage::Item;
use crate::kafka::accumulator::{Batch, BatchState};
use crate::kafka::client::{Client, Owner, Refusal};
use crate::kafka::wire::batch::ProducerIdAndEpoch;
use crate::kafka::wire::{Decoder, init_producer_id};
use crate::{Cause, Config, ErrorCode, Instant};

pub(super) struct Sequencer {
    /// InitProducerId is to be sent in this turn.
    is_due: bool,
    attempts: u16,
    /// What a partition starts under. The epoch is higher than that of any partition which has lost its slot.
    next: ProducerIdAndEpoch,
    retry_at: Instant,
}

impl Sequencer {
    pub const NEW: Self =
        Self { is_due: false, attempts: 0, next: ProducerIdAndEpoch::NONE, retry_at: Instant::ORIGIN };

    pub fn producer_id(&self) -> Option<i64> {
        (!self.next.is_none()).then_some(self.next.id)
    }

    /// Gives `partition` a producer id and an epoch if it lacks them. Gives whether its batches can be numbered.
    pub fn enrol(&self, partition: &mut Partition, config: &Config) -> bool {
        if partition.producer.is_none() {
            partition.producer = self.next;
        }
        !partition.producer.is_none() || !config.is_idempotent()
    }

    /// Gives `batch` the next sequence number of `partition`. From then on the batch is sent only as it is.
    pub fn number(&self, partition: &mut Partition, mut batch: Item<Batch>) {
        debug_assert!(matches!(batch.state, BatchState::Frozen | BatchState::Recorded));
        batch.sequence = partition.take_sequences(batch.count);
        batch.state = BatchState::Numbered;
        partition.sent.push_newest(batch);
    }

    /// Changes `producer` for a partition that starts again at sequence 0. A higher epoch has the broker reject any
    /// older request that is still on its way.
    pub fn restart(&mut self, producer: &mut ProducerIdAndEpoch, restart: Restart) {
        if restart == Restart::NewProducerId || producer.epoch == i16::MAX {
            if { self.next.id } == { producer.id } {
                self.next = ProducerIdAndEpoch::NONE;
            }
            *producer = ProducerIdAndEpoch::NONE;
        } else if !producer.is_none() {
            producer.epoch += 1;
        }
    }

    /// A partition that numbered its batches under `producer` has lost its slot. It will start at sequence 0 if it
    /// gets another, and under its old epoch the broker would drop its new batches as duplicates.
    pub fn release(&mut self, mut producer: ProducerIdAndEpoch) {
        self.restart(&mut producer, Restart::NewEpoch);
        if { self.next.id } == { producer.id } {
            self.next.epoch = self.next.epoch.max(producer.epoch);
        }
    }

    /// Has a new producer id asked for. Each partition takes it when it next restarts.
    pub fn forget_producer_id(&mut self) {
        self.next = ProducerIdAndEpoch::NONE;
    }

    /// Has partitions start under what a transaction coordinator has given.
    pub fn use_producer(&mut self, producer: ProducerIdAndEpoch) {
        self.next = producer;
    }

    pub fn begin_turn(&mut self) {
        self.is_due = false;
    }

    /// Has a producer id asked for in this turn, unless there is one.
    pub fn need_producer_id(&mut self, client: &mut Client) {
        if self.next.is_none()
            && client.context.config.is_idempotent()
            && !client.context.config.is_transactional()
            && !client.links.awaits(init_producer_id::KEY)
            && client.context.timer.is_past_or_arm(self.retry_at)
        {
            self.is_due = true;
            client.links.need_any_broker();
        }
    }

    /// Writes InitProducerId, if that is due and `link` is the one to take it.
    pub fn write_request(&mut self, client: &mut Client, link: usize, out: &mut Writer<'_>) -> bool {
        if !client.links.is_least_loaded(link) || !mem::take(&mut self.is_due) {
            return false;
        }
        self.retry_at = client.context.retry_at(&mut self.attempts);
        let start = client.begin_request(link, init_producer_id::API, out);
        init_producer_id::write(out);
        client.end_request(link, init_producer_id::API, Owner::Sender, start, out);
        true
    }

    /// Takes in what has arrived of the reply to InitProducerId.
    pub fn receive(&mut self, client: &mut Client, reply: &mut Decoder<'_>) {
        let Some(init_producer_id::Reply { code, producer }) = init_producer_id::read(reply) else { return };
        match code {
            ErrorCode::NONE if producer.id >= 0 && producer.epoch >= 0 => {
                self.next = producer;
                self.attempts = 0;
                client.context.random.add_entropy(producer.id as u32);
            }
            ErrorCode::NONE => reply.fail(Cause::Malformed),
            _ => {
                client.report(Cause::Broker(code));
                if code == ErrorCode::CLUSTER_AUTHORIZATION_FAILED {
                    client.health.refusal = Some(Refusal::general(Cause::Broker(code)));
                }
            }
        }
    }
}
