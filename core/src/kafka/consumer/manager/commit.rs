//! Reading and committing the group's offsets, with OffsetFetch and OffsetCommit.

use core::mem;

use super::context::Context;
use super::coordinator::CoordinatorManager;
use super::membership::MembershipManager;
use super::partition_list::{self, PartitionsReply};
use super::request::{CommitVerdict, InFlight, Request};
use crate::common::codec::Writer;
use crate::common::time::Span;
use crate::kafka::consumer::partition_state::{FetchPosition, Refresh, TopicPartition, UNKNOWN};
use crate::kafka::consumer::subscription_state::{CommitStatus, SubscriptionState};
use crate::kafka::wire::Decoder;
use crate::kafka::wire::consumer::offset_commit;
use crate::kafka::wire::consumer::offset_fetch::{self, Committed, Partition};
use crate::kafka::wire::consumer::topic_list::Event;
use crate::{Cause, Error, ErrorCode, Instant};

/// How often a consumer that does not join its group writes its offsets again. By default, a broker forgets such an
/// offset 7 days after its last commit.
const REFRESH_INTERVAL: Span = Span::seconds(600);

#[derive(Default)]
pub(super) struct CommitManager {
    auto_commit_at: Instant,
    refresh_at: Instant,
}

impl CommitManager {
    /// Starts the commits and refreshes that are due, and gives the request that the offsets need next.
    pub fn poll(&mut self, cx: &mut Context<'_>, is_closing: bool) -> Option<Request> {
        let auto_commits = cx.settings.auto_commits() && !is_closing;
        let is_commit_due = auto_commits && cx.tick(&mut self.auto_commit_at, cx.settings.commit_interval);
        let is_refresh_due = refreshes(cx) && !is_closing && cx.tick(&mut self.refresh_at, REFRESH_INTERVAL);
        let (needs_commit, lookup_at) = cx.state.lock(|state| {
            if is_refresh_due {
                begin_refresh(state);
            }
            if is_commit_due {
                state.begin_commit();
                state.progress_lost &= state.commit == CommitStatus::Pending;
            }
            let status = state.commit;
            let needs_commit = state.poll_commit();
            state.wakes_handle |= state.commit != status;
            (needs_commit, next_lookup(state))
        });
        if !is_closing && lookup_at.is_some_and(|time| cx.is_past_or_arm(time)) {
            Some(Request::OffsetFetch)
        } else {
            needs_commit.then_some(Request::OffsetCommit)
        }
    }

    pub fn write_offset_fetch(cx: &mut Context<'_>, link: usize, out: &mut Writer<'_>) -> Option<InFlight> {
        let now = cx.now();
        // The commit of any partition may hold the topic's original count, which tells which partitions are new.
        let needs_all = cx.settings.skips_old_records();
        let api = cx.client.links.get(link).versions.consumer.offset_fetch();
        let is_written = cx.write_request(link, api, Span(0), out, &mut |cx, out| {
            let request = offset_fetch::Request { api, group_id: cx.settings.group_id() };
            request.write_start(out);
            let has_partitions = partition_list::write(cx, api, out, &mut |partition, _, _| {
                let needs_check = partition.refresh == Refresh::Check;
                if needs_check {
                    partition.refresh = Refresh::Checking;
                }
                let needs_offset = partition.position == FetchPosition::Committed && partition.join_request(link, now);
                needs_offset || needs_check || needs_all
            });
            request.write_end(out);
            has_partitions
        });
        is_written.then(|| InFlight::OffsetFetch(PartitionsReply::new(link), Committed::default()))
    }

    pub fn receive_offset_fetch(
        cx: &mut Context<'_>,
        coordinator: &mut CoordinatorManager,
        reply: &mut PartitionsReply,
        committed: &mut Committed,
        decoder: &mut Decoder<'_>,
    ) -> Result<(), Cause> {
        while let Some(event) = reply.next(cx, decoder, offset_fetch::read) {
            match event {
                Event::Status(code) if code != ErrorCode::NONE => coordinator.refused(cx, code),
                Event::Partition(Partition::Committed(next)) => {
                    *committed = next;
                    if let (Some(topic), Some(count)) = (reply.topic, next.original_count) {
                        cx.state.lock(|state| state.lower_original_count(topic, count));
                    }
                }
                Event::Partition(Partition::Status(code)) => {
                    let tp = reply.partition(committed.index)?;
                    if code == ErrorCode::NONE {
                        coordinator.answered();
                        take_committed(cx, reply.link, tp, committed);
                    } else if code == ErrorCode::UNSTABLE_OFFSET_COMMIT {
                        await_transaction(cx, reply.link, tp);
                    } else {
                        coordinator.refused(cx, code);
                    }
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// Has the partitions that had no committed offset looked up again. The lost part of the reply might have shown
    /// them to be new.
    pub fn offset_fetch_lost(state: &mut SubscriptionState) {
        for partition in state.partitions().iter_mut().filter(|it| it.position == FetchPosition::Start) {
            partition.seek(FetchPosition::Committed);
        }
    }

    pub fn write_commit(
        cx: &mut Context<'_>,
        membership: &MembershipManager,
        link: usize,
        out: &mut Writer<'_>,
    ) -> Option<InFlight> {
        let api = cx.client.links.get(link).versions.consumer.offset_commit();
        let request = offset_commit::Request { api, member: membership.identity(cx) };
        let is_written = cx.write_request(link, api, Span(0), out, &mut |cx, out| {
            request.write_start(out);
            write_offsets(cx, &request, out)
        });
        is_written.then(|| InFlight::OffsetCommit(PartitionsReply::new(link)))
    }
}

/// Reads the reply to an OffsetCommit or a TxnOffsetCommit. An error that is not retriable goes to `fail`.
pub(super) fn receive(
    cx: &mut Context<'_>,
    coordinator: &mut CoordinatorManager,
    reply: &mut PartitionsReply,
    decoder: &mut Decoder<'_>,
    mut fail: impl FnMut(&mut Context<'_>, &mut CoordinatorManager, TopicPartition, ErrorCode),
) -> Result<(), Cause> {
    while let Some(event) = reply.next(cx, decoder, offset_commit::read) {
        let Event::Partition(offset_commit::Partition { index, code }) = event else { continue };
        let tp = reply.partition(index)?;
        if code.is_retriable() {
            coordinator.refused(cx, code);
        } else if code == ErrorCode::NONE {
            coordinator.answered();
            commit_succeeded(cx, tp);
        } else {
            fail(cx, coordinator, tp, code);
        }
    }
    Ok(())
}

/// Whether the consumer writes its offsets again from time to time. A transactional one does so with each transaction.
fn refreshes(cx: &Context<'_>) -> bool {
    !cx.settings.joins && !cx.settings.is_transactional()
}

/// Writes the offsets that are to be committed, and the end of `request`. Gives whether there are any.
pub(super) fn write_offsets(cx: &mut Context<'_>, request: &offset_commit::Request<'_>, out: &mut Writer<'_>) -> bool {
    let (api, stores_count) = (request.api, cx.settings.skips_old_records());
    let has_partitions = partition_list::write(cx, api, out, &mut |partition, metadata, out| {
        let original_count = stores_count.then_some(metadata.original_count);
        request.write_partition(out, partition.to_commit, partition.epoch_to_commit, original_count);
        partition.committing = partition.to_commit;
        partition.awaits_commit()
    });
    request.write_end(out);
    has_partitions
}

fn begin_refresh(state: &mut SubscriptionState) {
    for partition in state.partitions().iter_mut().filter(|it| it.committed != UNKNOWN && !it.awaits_commit()) {
        partition.refresh = Refresh::Check;
    }
}

/// When the next OffsetFetch is due, if any partition needs one.
fn next_lookup(state: &mut SubscriptionState) -> Option<Instant> {
    let times = state.partitions().iter().filter_map(|partition| match partition.refresh {
        Refresh::Check => Some(Instant::ORIGIN),
        _ => (partition.position == FetchPosition::Committed && !partition.is_going()).then_some(partition.resume_at),
    });
    times.min()
}

/// Takes in the group's offset for a partition. It is negative if the group has none.
fn take_committed(
    cx: &Context<'_>,
    link: usize,
    tp: TopicPartition,
    &Committed { offset, leader_epoch, .. }: &Committed,
) {
    cx.state.with_partition(tp, |partition| {
        if partition.position == FetchPosition::Committed && partition.is_in_flight_on(link) {
            let is_used = offset >= 0 && (partition.has_committed || !cx.settings.ignores_committed);
            if is_used {
                partition.seek_with_epoch(offset, leader_epoch)
            } else if cx.settings.is_transactional() && partition.stored != UNKNOWN {
                // The consumer has been moved back, and the end of the log may have moved on.
                partition.seek(FetchPosition::At(partition.stored))
            } else {
                partition.seek(FetchPosition::Start)
            }
            partition.committed = if is_used { offset } else { UNKNOWN };
            if is_used && refreshes(cx) {
                partition.begin_refresh();
            }
        } else if partition.refresh == Refresh::Checking && (offset < 0 || offset == partition.committed) {
            partition.begin_refresh();
        }
    });
}

/// Has a partition's offset asked for again later, because an open transaction is about to move it.
fn await_transaction(cx: &mut Context<'_>, link: usize, tp: TopicPartition) {
    if cx.state.with_partition(tp, |partition| partition.is_in_flight_on(link)) == Some(true) {
        cx.back_off(tp, ErrorCode::UNSTABLE_OFFSET_COMMIT);
        cx.client.report(Cause::Broker(ErrorCode::UNSTABLE_OFFSET_COMMIT));
    }
}

fn commit_succeeded(cx: &Context<'_>, tp: TopicPartition) {
    cx.state.lock(|state| {
        // A partition that has been lost meanwhile has no more use for the answer.
        let Some(partition) = state.partition(tp).filter(|it| it.position != FetchPosition::Unassigned) else { return };
        partition.refresh = Refresh::Idle;
        partition.committed = partition.committing;
        partition.has_committed = true;
        state.counters.count(|counts| counts.commits += 1);
        if state.refused_commit == Some(tp) {
            state.error.take_if(|error| matches!(error, Error::NotCommitted(_)));
        }
    });
}

/// Acts on an error that sending the same commit again would not mend.
pub(super) fn fail(
    cx: &mut Context<'_>,
    coordinator: &mut CoordinatorManager,
    membership: &mut MembershipManager,
    tp: TopicPartition,
    code: ErrorCode,
) {
    let was_pending = cx.state.lock(|state| state.commit == CommitStatus::Pending);
    let verdict = membership.take_commit_error(cx, code);
    if verdict == CommitVerdict::Retry {
        return coordinator.pause(cx);
    }
    let was_refresh = cx.state.with_partition(tp, |partition| {
        let offset = mem::replace(&mut partition.to_commit, UNKNOWN);
        mem::replace(&mut partition.refresh, Refresh::Idle) == Refresh::Write && offset == partition.committed
    });
    let cause = Cause::Broker(code);
    if was_refresh == Some(true) {
        // The application has not asked for this commit, and has lost no progress by it.
        return cx.client.report(cause);
    }
    cx.state.lock(|state| {
        state.counters.count(|counts| counts.failed_commits += 1);
        if was_pending {
            state.commit = CommitStatus::Failed(cause);
        }
        if verdict == CommitVerdict::Refused {
            state.refused_commit = Some(tp);
            state.report(Error::NotCommitted(cause));
        }
    });
}
