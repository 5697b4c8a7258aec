//! Taking in the broker's answer for one batch.

use super::Sender;
use super::partition::Verdict;
use super::sent::Attempt;
use crate::common::errors::ErrorClass;
use crate::kafka::accumulator::{RecordCursor, TopicPartition};
use crate::kafka::client::Answered;
use crate::kafka::wire::Decoder;
use crate::kafka::wire::produce::{Event, PartitionResponse};
use crate::{Cause, ErrorCode};

impl Sender {
    /// Takes in what has arrived of a Produce reply.
    pub(super) fn receive_produce(&mut self, link: usize, reply: &mut Decoder<'_>) -> Result<(), Cause> {
        while let Some(event) = self.client.next_produce_event(link, reply) {
            match event {
                Event::Partition(response) => self.take_answer(link, response).ok_or(Cause::Malformed)?,
                Event::RecordError { batch_index } => self.take_record_error(link, batch_index),
                Event::Topic { .. } | Event::Throttle(_) => {}
            }
        }
        Ok(())
    }

    /// Gives `None` if no batch waits for this answer.
    fn take_answer(&mut self, link: usize, response: PartitionResponse) -> Option<()> {
        let PartitionResponse { index, code, base_offset } = response;
        let index = index.try_into().ok()?;
        let Answered { broker, request, topic, names_records } = self.client.take_answer(link, index)?;
        let tp = TopicPartition::new(topic, index);
        let partition = self.topics.partition(tp);
        let attempt = partition.answered(broker, request)?;
        if matches!(code, ErrorCode::NONE | ErrorCode::DUPLICATE_SEQUENCE_NUMBER) {
            let remembered = self.client.config.is_idempotent()
                && partition.sent.get_mut(attempt)?.within_dedup_window(&self.client.timer.now, &self.wall_origin);
            let offset = if code == ErrorCode::NONE { base_offset } else { -1 };
            match partition.is_probing() {
                true if partition.is_probed => partition.end_second_probe(offset),
                true => self.take_probe_success(tp, offset, remembered),
                false => partition.succeeded(attempt, offset, remembered, &self.client.timer),
            }
            return Some(());
        }
        partition.sent.get_mut(attempt)?.note_error(code);
        if code.outdates_metadata() {
            self.client.topics.outdate(topic);
        }
        self.marking.0 = TopicPartition::NONE;
        let verdict = self.judge(tp, attempt, code, names_records)?;
        self.topics.partition(tp).failed(attempt, code, verdict, &mut self.client);
        Some(())
    }

    /// Marks the record at `index` of the batch that `link` is answering for as bad or, given none, ends that answer.
    pub(super) fn take_record_error(&mut self, link: usize, index: Option<i32>) {
        let Some((topic, partition)) = self.client.answering_for(link) else { return };
        let (tp, (marked, cursor)) = (TopicPartition::new(topic, partition), &mut self.marking);
        if core::mem::replace(marked, tp) != tp {
            *cursor = RecordCursor::default();
        }
        match index {
            Some(index) => self.topics.partition(tp).mark_bad(index.try_into().unwrap_or(u16::MAX), cursor),
            None => self.topics.partition(tp).sent.end_marking(),
        }
    }

    /// What to do with a batch that got an error.
    fn judge(&mut self, tp: TopicPartition, attempt: Attempt, code: ErrorCode, names_records: bool) -> Option<Verdict> {
        if attempt.is_echo {
            return Some(Verdict::Retry);
        }
        let partition = self.topics.partition(tp);
        let (is_repeated, is_probing) = (partition.trouble == code, partition.is_probing());
        let is_probed = partition.is_probed;
        let batch = partition.sent.get_mut(attempt)?;
        let (is_lone, in_doubt, len) = (batch.count == 1 || is_probing, batch.is_in_doubt(), batch.len);
        Some(match code.class() {
            ErrorClass::Sequence => Verdict::Renumber,
            // Renumbering a batch in doubt may repeat it, so one answer is not enough.
            ErrorClass::Fenced if in_doubt && !is_repeated => Verdict::Retry,
            ErrorClass::Fenced => Verdict::NewProducerId,
            ErrorClass::Content if is_lone || in_doubt => Verdict::Fail,
            ErrorClass::Content if matches!(code, ErrorCode::MESSAGE_TOO_LARGE | ErrorCode::RECORD_LIST_TOO_LARGE) => {
                // Batches that are over the new limit are split as they are sent.
                let router = &mut self.topics.queue(tp).router;
                router.batch_limit = router.batch_limit.min(len / 2);
                self.tell_senders(tp.topic(), 0, None);
                Verdict::Split
            }
            ErrorClass::Content if names_records => Verdict::AwaitRecordErrors,
            ErrorClass::Content => Verdict::Bisect,
            ErrorClass::Refusal if self.client.config.discards_refused() => Verdict::Fail,
            ErrorClass::Refusal => {
                self.take_refusal(tp, code);
                // Only one record is spent on each later try.
                if is_lone || in_doubt { Verdict::Retry } else { Verdict::Renumber }
            }
            // Kafka up to 2.3 calls a batch corrupt if it has a record with no key for a compacted topic.
            ErrorClass::Retriable if code == ErrorCode::CORRUPT_MESSAGE && is_repeated && !names_records => {
                let is_checksum_sound = self.shared.platform.crc32c(0, b"123456789") == 0xe306_9283;
                match is_lone {
                    true if is_checksum_sound && batch.first_key().is_none() => Verdict::Fail,
                    false if !in_doubt => Verdict::Bisect,
                    // The broker seems to hold it from before the topic was compacted, and will not confirm that.
                    false if is_probed => Verdict::Fail,
                    _ => Verdict::Retry,
                }
            }
            ErrorClass::Retriable => Verdict::Retry,
        })
    }
}
