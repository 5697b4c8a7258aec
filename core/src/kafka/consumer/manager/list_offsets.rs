//! Finding the position of a partition that has no usable offset, with ListOffsets.
//!
//! All of its state is each partition's [`FetchPosition`]. Committed offsets come by OffsetFetch, in `commit.rs`.

use super::context::Context;
use super::partition_list::{self, PartitionsReply};
use super::request::InFlight;
use crate::common::codec::Writer;
use crate::common::time::Span;
use crate::kafka::client::NodeId;
use crate::kafka::consumer::partition_state::{FetchPosition, PartitionState, TopicPartition, UNKNOWN};
use crate::kafka::consumer::position_epoch::PositionEpoch;
use crate::kafka::consumer::{Position, linked};
use crate::kafka::wire::Decoder;
use crate::kafka::wire::consumer::list_offsets::{self, EARLIEST, LATEST, Partition};
use crate::kafka::wire::consumer::topic_list::Event;
use crate::{Cause, ErrorCode};

/// How often the application is told of a partition that waits for a seek.
const NO_OFFSET_INTERVAL: Span = Span::seconds(1);

/// Decides where a partition with no committed offset starts, and gives the partition's new state. Gives `None` if
/// that is left to the application.
pub(super) fn choose_start(cx: &mut Context<'_>, tp: TopicPartition, original_count: u16) -> Option<PartitionState> {
    if !cx.settings.resets() {
        ask_for_seek(cx, tp);
        return None;
    }
    let is_new = tp.partition >= original_count;
    let start = if is_new { FetchPosition::Earliest } else { cx.settings.start.into() };
    cx.state.with_partition(tp, |partition| {
        if partition.position == FetchPosition::Start {
            partition.seek(start);
        }
        *partition
    })
}

fn ask_for_seek(cx: &mut Context<'_>, tp: TopicPartition) {
    let (error, shared) = (cx.no_offset(tp), cx.state);
    shared.lock(|state| {
        let has_room = state.error.is_none();
        // The application may have moved the partition since the runner looked.
        let partition = state.partition(tp).filter(|partition| partition.position == FetchPosition::Start)?;
        if !has_room {
            cx.is_past_or_arm(cx.now() + NO_OFFSET_INTERVAL);
        }
        (has_room && cx.tick(&mut partition.resume_at, NO_OFFSET_INTERVAL)).then(|| state.report(error))
    });
}

pub(super) fn write(cx: &mut Context<'_>, link: usize, broker: NodeId, out: &mut Writer<'_>) -> Option<InFlight> {
    let (now, api) = (cx.now(), cx.client.links.get(link).versions.consumer.list_offsets());
    let is_written = cx.write_request(link, api, Span(0), out, &mut |cx, out| {
        list_offsets::write_start(out, cx.settings.read_committed);
        partition_list::write(cx, api, out, &mut |partition, metadata, out| {
            list_offsets::write_leader_epoch(out, api, partition.leader_epoch);
            match partition.position {
                FetchPosition::Earliest | FetchPosition::OutOfRange(_) => list_offsets::write_partition(out, EARLIEST),
                FetchPosition::Latest => list_offsets::write_partition(out, LATEST),
                FetchPosition::Time(time) if linked::TIMES.is_linked() => {
                    list_offsets::write_partition(out, if partition.log_end == UNKNOWN { LATEST } else { time });
                }
                _ => return false,
            }
            metadata.leader == broker && partition.join_request(link, now)
        })
    });
    is_written.then(|| InFlight::ListOffsets(PartitionsReply::new(link)))
}

pub(super) fn receive(
    cx: &mut Context<'_>,
    reply: &mut PartitionsReply,
    decoder: &mut Decoder<'_>,
) -> Result<(), Cause> {
    while let Some(event) = reply.next(cx, decoder, list_offsets::read) {
        let Event::Partition(Partition { index, code, offset, leader_epoch }) = event else { continue };
        let tp = reply.partition(index)?;
        if code == ErrorCode::NONE && linked::TIMES.is_linked() && take_offset_for_time(cx, reply.link, tp, offset) {
            continue;
        }
        if code == ErrorCode::NONE && offset >= 0 {
            take_offset(cx, reply.link, tp, offset, leader_epoch);
        } else {
            cx.leader_refused(tp, code);
        }
    }
    Ok(())
}

/// Takes in either answer that a seek by time needs, and gives whether `offset` was one.
///
/// The end of the log is asked for first. If it came second, a record written between the two answers would be skipped.
fn take_offset_for_time(cx: &Context<'_>, link: usize, tp: TopicPartition, offset: i64) -> bool {
    let is_taken = cx.state.with_partition(tp, |partition| {
        if !partition.is_in_flight_on(link) || !matches!(partition.position, FetchPosition::Time(_)) {
            return false;
        } else if partition.log_end != UNKNOWN {
            partition.seek(FetchPosition::At(if offset >= 0 { offset } else { partition.log_end }));
        } else if offset >= 0 {
            partition.log_end = offset;
            partition.in_flight_on = None;
        } else {
            return false;
        }
        true
    });
    is_taken == Some(true)
}

fn take_offset(cx: &Context<'_>, link: usize, tp: TopicPartition, offset: i64, leader_epoch: i32) {
    cx.state.with_partition(tp, |partition| {
        if !partition.is_in_flight_on(link) {
            return;
        }
        let skips_ahead = partition.position == FetchPosition::Latest;
        match partition.position {
            // The old position is not before the log's start, so it was past the log's end.
            FetchPosition::OutOfRange(old) if old >= offset && cx.settings.start != Position::Earliest => {
                partition.seek(FetchPosition::Latest);
            }
            // No record can be lost before the start of a log, so that position needs no epoch.
            _ if !skips_ahead => partition.seek(FetchPosition::At(offset)),
            _ => {
                partition.seek(FetchPosition::At(offset));
                partition.history.epoch = PositionEpoch::new(leader_epoch, i64::MAX);
            }
        }
        // Without this commit, the next consumer would skip ahead again, over what has been written since.
        if skips_ahead && cx.settings.auto_commits() {
            partition.plan_commit(offset);
        }
    });
}
