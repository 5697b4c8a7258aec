//! Asking a leader whether its log still holds the records before a position, with OffsetForLeaderEpoch.
//!
//! All of its state is each partition's [`Check`].

use super::context::Context;
use super::metadata;
use super::partition_list::{self, PartitionsReply};
use super::request::InFlight;
use crate::common::codec::Writer;
use crate::common::time::Span;
use crate::kafka::client::NodeId;
use crate::kafka::consumer::partition_state::{
    FetchPosition, PartitionState, TopicPartition, UNKNOWN, VersionedPartition,
};
use crate::kafka::consumer::position_epoch::{Check, PositionEpoch};
use crate::kafka::wire::consumer::offset_for_leader_epoch::{self, API, Partition};
use crate::kafka::wire::consumer::topic_list::Event;
use crate::kafka::wire::{Decoder, NO_EPOCH, TopicUuid};
use crate::{Cause, Error, ErrorCode};

/// How often the leader must not know the position's epoch, with fresh metadata each time, before its log counts as
/// another one. Until then it may be a former leader.
const ANSWERS_TO_START_OVER: u16 = 8;

pub(super) fn write(cx: &mut Context<'_>, link: usize, broker: NodeId, out: &mut Writer<'_>) -> Option<InFlight> {
    let (now, can_check) = (cx.now(), cx.client.links.get(link).versions.consumer.has_offset_for_leader_epoch);
    let is_written = cx.write_request(link, API, Span(0), out, &mut |cx, out| {
        partition_list::write(cx, API, out, &mut |partition, metadata, out| {
            let PositionEpoch { number, check, .. } = partition.history.epoch;
            if check == Check::None || metadata.leader != broker {
                return false;
            } else if !can_check {
                partition.history.epoch = PositionEpoch::NONE;
                return false;
            }
            let asked = number.saturating_add(matches!(check, Check::Successor { .. }).into());
            offset_for_leader_epoch::write_partition(out, partition.leader_epoch, asked);
            partition.join_request(link, now)
        })
    });
    cx.client.context.needs_turn |= !can_check;
    is_written.then(|| InFlight::OffsetForLeaderEpoch(PartitionsReply::new(link)))
}

pub(super) fn receive(
    cx: &mut Context<'_>,
    reply: &mut PartitionsReply,
    decoder: &mut Decoder<'_>,
) -> Result<(), Cause> {
    while let Some(event) = reply.next(cx, decoder, offset_for_leader_epoch::read) {
        let Event::Partition(answer) = event else { continue };
        let tp = reply.partition(answer.index)?;
        let asked = cx.state.with_partition(tp, |partition| *partition).filter(|it| it.is_in_flight_on(reply.link));
        if let Some(partition @ PartitionState { position: FetchPosition::At(position), .. }) = asked {
            take_answer(cx, tp, &partition, position, answer);
        }
    }
    Ok(())
}

fn take_answer(cx: &mut Context<'_>, tp: TopicPartition, partition: &PartitionState, position: i64, answer: Partition) {
    let (source, epoch) = (VersionedPartition { tp, version: partition.version }, partition.history.epoch);
    // If the leader never had the position's epoch, then it lacks every record of that epoch too.
    let lacks_epoch = answer.leader_epoch < epoch.number;
    let end = answer.end_offset.min(if lacks_epoch { epoch.since } else { i64::MAX });
    // An old broker's metadata gives no epoch. The one that ends here serves as well, at the cost of one more check.
    let epoch_at_end = partition.leader_epoch.max(answer.leader_epoch.min(epoch.number));
    let checked = match (answer.code, epoch.check) {
        // Before Kafka 2.3, access rules leave this request to brokers.
        (ErrorCode::CLUSTER_AUTHORIZATION_FAILED, _) => PositionEpoch::NONE,
        (code, _) if code != ErrorCode::NONE => return cx.leader_refused(tp, code),
        _ if answer.leader_epoch < 0 || answer.end_offset < 0 => {
            return take_other_log(cx, source, partition, position);
        }
        (_, Check::None) => epoch,
        (_, Check::Successor { end }) => return truncate(cx, source, position, end, epoch_at_end),
        _ if end < position && lacks_epoch => return truncate(cx, source, position, end, epoch_at_end),
        _ if end < position => PositionEpoch { check: Check::Successor { end }, ..epoch },
        (_, Check::End { next: NO_EPOCH }) if end == position => PositionEpoch::new(epoch_at_end, position),
        (_, Check::End { next: NO_EPOCH }) => PositionEpoch::new(answer.leader_epoch, epoch.since),
        (_, Check::End { next }) => PositionEpoch::new(next, position),
    };
    cx.state.lock(|state| {
        let partition = state.unless_stale(source)?;
        (partition.history.epoch, partition.in_flight_on) = (checked, None);
        if checked.check == Check::None {
            (partition.failures, partition.last_error) = (0, ErrorCode::NONE);
        }
        Some(())
    });
}

/// Reports that the log has been cut back to `end`, and goes on from there, in this `epoch`.
fn truncate(cx: &mut Context<'_>, source: VersionedPartition, position: i64, end: i64, epoch: i32) {
    let (topic, partition) = (cx.topic_label(source.tp.topic), source.tp.partition.into());
    // The application may have moved the position back since the cut was found.
    let end = end.min(position);
    let error = Error::Truncated { topic, partition, offset: position as u64, resumes_at: end as u64 };
    cx.report_in_order(source, error, &|partition| {
        partition.seek(FetchPosition::At(end));
        partition.history.epoch = PositionEpoch::new(epoch, end);
        // A commit beyond the cut would have the next consumer skip what is written there.
        if partition.to_commit.max(partition.committed) > end {
            partition.plan_commit(if partition.to_commit == UNKNOWN { end } else { partition.to_commit.min(end) });
        }
    });
}

/// Acts on a log that has not reached the position's epoch, or that is too short and has had no election since.
fn take_other_log(cx: &mut Context<'_>, source: VersionedPartition, partition: &PartitionState, position: i64) {
    let topic = source.tp.topic;
    let has_uuid = cx.state.lock(|state| {
        let known = state.topic(topic);
        known.is_uuid_confirmed = false;
        known.uuid != TopicUuid::NONE
    });
    if partition.failures < ANSWERS_TO_START_OVER || partition.last_error != ErrorCode::UNKNOWN_LEADER_EPOCH {
        // Failures of any other kind do not count.
        cx.state
            .with_partition(source.tp, |it| it.failures *= u16::from(it.last_error == ErrorCode::UNKNOWN_LEADER_EPOCH));
        cx.leader_refused(source.tp, ErrorCode::UNKNOWN_LEADER_EPOCH);
    } else if has_uuid {
        // The id has not changed, so the position was committed for an earlier topic of this name.
        truncate(cx, source, position, 0, NO_EPOCH);
    } else {
        cx.state.lock(|state| metadata::start_over(state, topic));
    }
}
