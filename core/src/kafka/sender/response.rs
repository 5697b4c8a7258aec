//! The step from *in flight* to *delivered* or *failed*: reading Produce replies, and judging their errors.

use core::mem;

use super::partition::{Verdict, within_dedup_window};
use super::pipeline::Pipeline;
use super::queues::Queues;
use super::sent::Attempt;
use super::topic::{Slot, TopicView};
use crate::common::errors::ErrorClass;
use crate::common::gated::Gated;
use crate::common::time::Span;
use crate::kafka::accumulator::{RecordCursor, TopicPartition};
use crate::kafka::client::{Client, Refusal};
use crate::kafka::config::{FarLinks, MAX_IN_FLIGHT};
use crate::kafka::wire::Decoder;
use crate::kafka::wire::batch::HEADER_LEN;
use crate::kafka::wire::produce::{self, Event, PartitionResponse};
use crate::{Cause, ErrorCode};

/// The CRC-32C of "123456789".
const CRC_CHECK_VALUE: u32 = 0xe306_9283;

#[derive(Default)]
pub(super) struct ResponseReader {
    /// The partition whose bad records were last marked, and how far through its batch that has got.
    marking: TopicPartition,
    marked_to: RecordCursor,
}

impl ResponseReader {
    /// Takes in what has arrived of the Produce reply on `link`.
    pub fn receive(
        &mut self,
        queues: &mut Queues,
        pipeline: &mut Pipeline,
        client: &mut Client,
        link: usize,
        reply: &mut Decoder<'_>,
    ) {
        while let Some(event) = produce::read(reply) {
            let connection = client.links.get(link);
            match (event, connection.reply_topic) {
                (Event::Topic { name }, _) => connection.reply_topic = client.metadata.find(name),
                (Event::Throttle(pause), _) => client.throttle(link, pause),
                (Event::Partition(response), topic) => {
                    self.marking = TopicPartition::NONE;
                    let taken =
                        topic.and_then(|id| take_response(&mut queues.topic(id), response, pipeline, client, link));
                    taken.unwrap_or_else(|| reply.fail(Cause::Malformed));
                }
                (Event::RecordError { batch_index }, topic) => {
                    // The partition's own answer has come first, so its topic is known.
                    let tp = TopicPartition::new(topic.unwrap_or_default(), connection.reply_partition);
                    self.take_record_error(queues, tp, batch_index);
                }
            }
        }
    }

    /// Marks the record at `index` of the batch that `tp` was just answered for as bad. Given none, ends that answer.
    fn take_record_error(&mut self, queues: &mut Queues, tp: TopicPartition, index: Option<i32>) {
        // Replies on several links can be read in turn.
        if mem::replace(&mut self.marking, tp) != tp {
            self.marked_to = RecordCursor::default();
        }
        match (queues.find(tp), index) {
            (Some(partition), Some(index)) => {
                partition.mark_bad(index.try_into().unwrap_or(u16::MAX), &mut self.marked_to);
            }
            (Some(partition), None) => partition.sent.end_marking(),
            (None, _) => {}
        }
    }
}

/// Acts on the answer for one partition. Gives `None` if no batch waits for that answer.
fn take_response(
    topic: &mut TopicView<'_>,
    PartitionResponse { index, code, base_offset }: PartitionResponse,
    pipeline: &mut Pipeline,
    client: &mut Client,
    link: usize,
) -> Option<()> {
    let index = index.try_into().ok()?;
    let answered = client.links.get(link).count_answer(index)?;
    let slot = topic.slot_of(index)?;
    let partition = topic.partition(slot);
    let attempt = partition.answered(answered.broker, answered.request)?;
    let batch = partition.sent.get_mut(attempt)?;

    if matches!(code, ErrorCode::NONE | ErrorCode::DUPLICATE_SEQUENCE_NUMBER) {
        let is_remembered = client.context.config.is_idempotent() && within_dedup_window(batch, &client.context);
        let offset = if code == ErrorCode::NONE { base_offset } else { -1 };
        pipeline.searcher.note_success(partition, attempt, offset, &client.context);
        match partition.is_probing() {
            false => partition.succeeded(attempt, offset, is_remembered, &client.context.timer),
            true if partition.is_probed => partition.end_second_probe(offset),
            true => end_first_probe(topic, slot, offset, is_remembered, pipeline, client),
        }
        if client.context.config.far_links.get().is_some_and(FarLinks::grows_batches) {
            grow_batches(topic, pipeline, client, link);
        }
        return Some(());
    }

    batch.note_error(code);
    pipeline.searcher.note_error(partition, code, &client.context);
    if code.outdates_metadata() {
        client.metadata.outdate(topic.id());
    }
    let verdict = match attempt.follows_failure {
        true => Verdict::Retry,
        false => judge(topic, slot, attempt, code, answered.version >= produce::WITH_RECORD_ERRORS, pipeline, client)?,
    };
    topic.partition(slot).failed(attempt, code, verdict, &mut client.context);
    Some(())
}

/// Lets a batch of `topic` fill a request, once `link` carries more than a partition can have in flight.
fn grow_batches(topic: &mut TopicView<'_>, pipeline: &Pipeline, client: &mut Client, link: usize) {
    let (limits, limit) = (&pipeline.intake.shared.limits, topic.queue.router.batch_limit);
    // A limit that has changed already is final, so that one which the broker has lowered stays low. A spool's states
    // name batches that a later start must be able to build again.
    if limit != limits.batch.get() || pipeline.spool.is_some() {
        return;
    }
    let window = client.links.get(link).window();
    if window.bytes() / u32::from(MAX_IN_FLIGHT) <= limit {
        return;
    }
    // A broker on its defaults takes no larger batch, whatever the limit on requests is.
    let in_request = (produce::DEFAULT_MAX_LEN - produce::MAX_FRAMING_LEN)
        .min(client.context.config.max_request_size - HEADER_LEN as u32);
    let compressible = pipeline.encoder.compressor.batch_limit(client.metadata.name(topic.id()));
    let grown = in_request.min(compressible).min(limits.pool / u32::from(MAX_IN_FLIGHT));
    if grown > limit {
        topic.queue.router.batch_limit = grown;
        topic.queue.filling_time = Gated::new(Some(Span(window.shortest_round_trip().0 / 8)));
        pipeline.intake.publish_topic(topic, 0, None, &mut client.context);
    }
}

/// The broker has taken the first record of the oldest sent batch, at `offset`. The other records are not in the log.
fn end_first_probe(
    topic: &mut TopicView<'_>,
    slot: Slot,
    offset: i64,
    is_remembered: bool,
    pipeline: &mut Pipeline,
    client: &mut Client,
) {
    let Some(mut source) = topic.partition(slot).sent.pop_oldest() else { return };
    // The batch's pages may still be lent to the write.
    let first = if source.chain.is_empty() { None } else { pipeline.reserve.take_first(&mut source, topic.queue) };
    topic.partition(slot).end_probe(source, first.is_some(), is_remembered);
    if let Some(mut first) = first {
        // The broker may have taken this probe before, and the record may be much older than the rest of its batch.
        let is_remembered = is_remembered && within_dedup_window(&first, &client.context);
        first.deliver(offset, is_remembered);
        pipeline.settle(first, topic, client);
    }
}

/// Decides what becomes of a batch that got the error `code`. If the reply `names_records`, it will name the bad ones.
#[inline(always)]
fn judge(
    topic: &mut TopicView<'_>,
    slot: Slot,
    attempt: Attempt,
    code: ErrorCode,
    names_records: bool,
    pipeline: &mut Pipeline,
    client: &mut Client,
) -> Option<Verdict> {
    let partition = topic.partition(slot);
    // After a start, a spool has batches in doubt that were never sent. One bad record must not fail such a batch whole.
    let is_spooled = pipeline.spool.is_some();
    if is_spooled && code.class() == ErrorClass::Content {
        partition.give_up_doubt(attempt);
    }
    let (is_repeated, is_probing, is_probed) = (partition.trouble == code, partition.is_probing(), partition.is_probed);
    let may_probe = attempt.is_oldest && partition.may_probe(&client.context.config);
    let batch = partition.sent.get_mut(attempt)?;
    let (has_one_record, in_doubt, len) = (batch.count == 1 || is_probing, batch.is_in_doubt(), batch.len);
    let is_transactional = client.context.config.is_transactional();
    Some(match code.class() {
        // Only the coordinator can give a transaction's producer a new epoch, and that ends the transaction.
        ErrorClass::Sequence if is_transactional && !in_doubt => Verdict::Fail,
        ErrorClass::Fenced if is_transactional => Verdict::Fail,
        ErrorClass::Sequence => Verdict::Renumber,
        // Renumbering a batch in doubt may repeat it, so one answer is not enough.
        ErrorClass::Fenced if in_doubt && !is_repeated => Verdict::Retry,
        ErrorClass::Fenced => Verdict::NewProducerId,
        // A broker checks the size before the sequence number, so only a probe can tell whether it holds the batch.
        ErrorClass::Content if !has_one_record && in_doubt && code == ErrorCode::MESSAGE_TOO_LARGE && may_probe => {
            Verdict::Retry
        }
        ErrorClass::Content if has_one_record || in_doubt => Verdict::Fail,
        ErrorClass::Content if matches!(code, ErrorCode::MESSAGE_TOO_LARGE | ErrorCode::RECORD_LIST_TOO_LARGE) => {
            // Batches that are over the new limit are split as they are sent.
            let router = &mut topic.queue.router;
            router.batch_limit = router.batch_limit.min(len / 2);
            pipeline.intake.publish_topic(topic, 0, None, &mut client.context);
            Verdict::Split
        }
        // Failing the named records would end them before earlier ones, which a spool's state cannot say.
        ErrorClass::Content if names_records && !is_spooled => Verdict::AwaitRecordErrors,
        ErrorClass::Content => Verdict::Bisect,
        ErrorClass::Refusal if client.context.config.discards_refused() => Verdict::Fail,
        ErrorClass::Refusal => {
            // A broker that fails unexpectedly may do so for one partition alone.
            if code == ErrorCode::UNKNOWN_SERVER_ERROR {
                pipeline.flushes.refuse(topic, slot, Refusal::general(Cause::Broker(code)), &pipeline.intake, client);
            } else {
                topic.queue.refusals.note_refused(code);
            }
            // Renumbering lets the batch be split, so that only one record is spent on each later try.
            if has_one_record || in_doubt { Verdict::Retry } else { Verdict::Renumber }
        }
        // Kafka up to 2.3 calls a batch corrupt if it has a record with no key for a compacted topic.
        ErrorClass::Retriable if code == ErrorCode::CORRUPT_MESSAGE && is_repeated && !names_records => {
            let is_checksum_sound = pipeline.intake.shared.platform.crc32c(0, b"123456789") == CRC_CHECK_VALUE;
            match has_one_record {
                true if is_checksum_sound && batch.first_key().is_none() => Verdict::Fail,
                false if !in_doubt => Verdict::Bisect,
                // The broker seems to hold the batch from before the topic was compacted, and will not confirm that.
                false if is_probed => Verdict::Fail,
                _ => Verdict::Retry,
            }
        }
        ErrorClass::Retriable => Verdict::Retry,
    })
}
