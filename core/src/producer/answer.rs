//! Taking in the broker's answer for one batch.

use super::Engine;
use crate::accumulator::{LaneId, Progress};
use crate::cluster::Answered;
use crate::wire::{Fields, long};
use crate::{Cause, ErrorCode};

impl Engine {
    /// Gives `None` if no batch waits for this answer.
    pub(super) fn take_answer(&mut self, link: usize, fields: &Fields<'_>) -> Option<()> {
        let Answered { broker, request, topic } = self.cluster.take_answer(link)?;
        let [index, code, high, low, _] = fields.numbers;
        let code = ErrorCode(code as i16);
        let partition = self.topics.lane(LaneId::new(topic, index.try_into().ok()?));
        let (batch, is_oldest) = partition.answered(broker, request)?;
        if matches!(code, ErrorCode::NONE | ErrorCode::DUPLICATE_SEQUENCE_NUMBER) {
            let remembered =
                self.cluster.config.is_idempotent && batch.is_memorable(&self.cluster.timer.now, &self.wall_origin);
            batch.deliver(if code == ErrorCode::NONE { long(high, low) } else { -1 }, remembered);
            partition.succeeded(remembered, &self.cluster.timer);
            return Some(());
        }

        let cause = Cause::Broker(code);
        let misnumbered = matches!(code, ErrorCode::OUT_OF_ORDER_SEQUENCE_NUMBER | ErrorCode::UNKNOWN_PRODUCER_ID);
        let splits = matches!(code, ErrorCode::MESSAGE_TOO_LARGE | ErrorCode::RECORD_LIST_TOO_LARGE) && batch.count > 1;
        let (retried, len) = (misnumbered || code.is_retriable(), batch.len);
        batch.maybe_written |= !code.proves_not_written();
        batch.progress = if retried || splits { Progress::Queued } else { Progress::Failed(cause) };
        if code.spoils_producer_id() {
            partition.spoil_id();
        }
        // Behind an unresolved batch, an error may be no more than its echo. This one gets its own turn later.
        if is_oldest {
            if misnumbered || splits {
                partition.break_numbering();
            }
            if retried {
                partition.attempt_failed(cause, &mut self.cluster);
            }
            self.cluster.report(cause);
        }
        if code.outdates_metadata() {
            self.cluster.topics.outdate(topic);
        }
        if splits {
            // Batches that are over the new limit are split as they are sent.
            let router = &mut self.topics.head_mut(topic).router;
            router.batch_limit = router.batch_limit.min(len / 2);
            self.tell_senders(topic, 0, None);
        }
        Some(())
    }
}
