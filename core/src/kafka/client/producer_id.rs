//! Getting a producer id.

use super::{Client, Refusal};
use crate::common::codec::Writer;
use crate::kafka::wire::batch::ProducerIdAndEpoch;
use crate::kafka::wire::init_producer_id::{self, Reply};
use crate::{Cause, ErrorCode, Instant};

pub(crate) struct ProducerId {
    /// It is to be asked for in this turn.
    pub(super) is_due: bool,
    attempts: u16,
    /// What a partition starts out with. Each then bumps an epoch of its own, as brokers keep state by partition.
    pub current: ProducerIdAndEpoch,
    ask_at: Instant,
}

impl ProducerId {
    pub(super) const NONE: Self =
        Self { is_due: false, attempts: 0, current: ProducerIdAndEpoch::NONE, ask_at: Instant::ORIGIN };

    #[cfg(feature = "consumer")]
    pub fn id(&self) -> Option<i64> {
        (!self.current.is_none()).then_some(self.current.id)
    }

    /// A partition can no longer use `id`, so a new one is needed unless it has come already.
    pub fn retire(&mut self, id: i64) {
        if { self.current.id } == id {
            self.current = ProducerIdAndEpoch::NONE;
        }
    }
}

impl Client {
    /// Says that a producer id matters in this turn, so that one is asked for if it is lacking.
    pub fn need_producer_id(&mut self) {
        if self.producer_id.current.is_none()
            && self.config.is_idempotent()
            && !self.awaits(init_producer_id::KEY)
            && self.timer.is_past_or_arm(self.producer_id.ask_at)
        {
            self.producer_id.is_due = true;
            self.need_any_broker();
        }
    }

    pub(super) fn write_producer_id(&mut self, out: &mut Writer<'_>) {
        let pause = self.config.retry_backoff.after(&mut self.producer_id.attempts, &mut self.random);
        self.producer_id.ask_at = self.timer.after(pause);
        init_producer_id::write(out);
    }

    pub(super) fn take_producer_id(&mut self, Reply { code, producer }: Reply) -> Result<(), Cause> {
        match code {
            ErrorCode::NONE if producer.id >= 0 && producer.epoch >= 0 => {
                self.producer_id.current = producer;
                self.producer_id.attempts = 0;
                self.random.add_entropy(producer.id as u32);
            }
            ErrorCode::NONE => return Err(Cause::Malformed),
            _ => {
                self.report(Cause::Broker(code));
                if code == ErrorCode::CLUSTER_AUTHORIZATION_FAILED {
                    self.refusal = Some(Refusal::general(Cause::Broker(code)));
                }
            }
        }
        Ok(())
    }
}
