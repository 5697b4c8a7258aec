//! The partitions that a member has, and the steps by which they come and go under either protocol.

use alloc::collections::BTreeSet;
use alloc::vec;
use alloc::vec::Vec;
use core::mem;

use crate::Instant;
use crate::common::logging::emit;
use crate::common::time::Span;
use crate::kafka::consumer::manager::context::Context;
use crate::kafka::consumer::partition_state::{FetchPosition, PartitionState, TopicPartition, UNKNOWN};
use crate::kafka::consumer::subscription_state::SubscriptionState;

/// How long a revocation waits for its last commit to succeed. It also waits this long for a commit to be asked for,
/// if the application commits on request and takes no events.
const COMMIT_WAIT: Span = Span::seconds(10);

/// How long an empty assignment must last before it counts as final. Other members may still be giving up partitions,
/// and each of them hears of that only with its next heartbeat.
const EMPTY_ASSIGNMENT_WAIT: Span = Span::seconds(12);

pub(super) type Partitions = BTreeSet<TopicPartition>;

#[derive(Default)]
pub(super) struct OwnedPartitions {
    partitions: Partitions,
    revocation: Option<Revocation>,
    /// When the assignment counts as final, unless it does already.
    settles_at: Option<Instant>,
    /// The coordinator may give the partitions to others from this time on.
    session_ends_at: Instant,
}

struct Revocation {
    since: Instant,
    /// It is set once the application has finished with the partitions.
    commit_deadline: Option<Instant>,
}

/// How far a revocation has come.
#[derive(PartialEq, Eq)]
pub(super) enum Progress {
    AwaitsApplication,
    AwaitsCommit,
    Done,
}

impl OwnedPartitions {
    pub fn all(&self) -> &Partitions {
        &self.partitions
    }

    /// The indexes of the partitions, for each topic that has any.
    pub fn by_topic(&self) -> Vec<(u16, Vec<i32>)> {
        let mut topics = Vec::<(u16, Vec<i32>)>::new();
        for tp in &self.partitions {
            match topics.last_mut() {
                Some((topic, indexes)) if *topic == tp.topic => indexes.push(tp.partition.into()),
                _ => topics.push((tp.topic, vec![tp.partition.into()])),
            }
        }
        topics
    }

    pub fn is_revoking(&self) -> bool {
        self.revocation.is_some()
    }

    /// Notes that the coordinator keeps the member until `time`.
    pub fn extend_session(&mut self, time: Instant) {
        self.session_ends_at = time;
    }

    pub fn has_session_ended(&self, cx: &mut Context<'_>) -> bool {
        !self.partitions.is_empty() && cx.is_past_or_arm(self.session_ends_at)
    }

    /// Whether a revocation has taken longer than the coordinator waits for it.
    pub fn is_revocation_overdue(&self, cx: &mut Context<'_>) -> bool {
        let limit = cx.settings.heap.group.max_poll_interval();
        self.revocation.as_ref().is_some_and(|revocation| cx.is_past_or_arm(revocation.since + limit))
    }

    /// Starts to read the partitions of `target` that are new, and goes on with those that were paused.
    pub fn add(&mut self, cx: &Context<'_>, target: &Partitions) {
        for &tp in target {
            let is_new = self.partitions.insert(tp);
            cx.state.lock(|state| {
                // A table that is too small is reported with the topic's metadata.
                _ = state.grow(tp.topic, tp.partition + 1, FetchPosition::Unassigned);
                let Some(partition) = state.partition(tp) else { return };
                partition.is_revoking = false;
                if is_new {
                    partition.seek(FetchPosition::Committed);
                }
            });
        }
        cx.state.lock(|state| {
            state.revoking = false;
            note_change(state);
        });
        emit!(debug, "group {} has assigned {} partitions", cx.settings.group_id(), target.len());
    }

    /// Notes that no more changes are known to be coming. If `more_may_come`, they could follow without notice.
    pub fn settle(&mut self, cx: &Context<'_>, more_may_come: bool) {
        let wait = if more_may_come && self.partitions.is_empty() { EMPTY_ASSIGNMENT_WAIT } else { Span(0) };
        self.settles_at = Some(cx.now() + wait);
    }

    /// Tells the handle once the assignment is final.
    pub fn poll_settled(&mut self, cx: &mut Context<'_>) {
        if self.settles_at.take_if(|time| cx.is_past_or_arm(*time)).is_some() {
            cx.state.lock(|state| {
                state.assigned = true;
                state.wakes_handle = true;
            });
        }
    }

    /// Notes that the assignment is about to change.
    pub fn unsettle(&mut self, cx: &Context<'_>) {
        self.settles_at = None;
        cx.state.lock(|state| state.assigned = false);
    }

    /// Hands over no more records of the partitions that `target` lacks. Gives whether there are any such partitions.
    pub fn revoke_except(&mut self, cx: &Context<'_>, target: &Partitions) -> bool {
        if self.partitions.is_subset(target) {
            return false;
        }
        self.unsettle(cx);
        self.revocation = Some(Revocation { since: cx.now(), commit_deadline: None });
        cx.state.lock(|state| {
            // With no partition left to read, the records that have been fetched can wait for the next assignment.
            state.revoking = self.partitions.is_disjoint(target);
            for &tp in self.partitions.difference(target) {
                state.partition(tp).into_iter().for_each(|partition| partition.is_revoking = true);
            }
            note_change(state);
        });
        true
    }

    /// Waits for the application to finish with the partitions that are going, and then for their last commit.
    pub fn poll_revocation(&mut self, cx: &mut Context<'_>) -> Progress {
        let Some(revocation) = &mut self.revocation else { return Progress::Done };
        let auto_commits = cx.settings.auto_commits();
        if revocation.commit_deadline.is_none() {
            let expects_commit = !auto_commits && !cx.is_past_or_arm(revocation.since + COMMIT_WAIT);
            let is_in_use = cx.state.lock(|state| {
                // Asking for a wake-up at a poll that changes nothing would spin a task that also runs the runner.
                let awaits_poll = are_in_use_until_poll(state);
                state.rebalance.wakes_runner |= awaits_poll;
                let is_in_use = awaits_poll || are_held_or_uncommitted(state, expects_commit);
                if auto_commits && !is_in_use {
                    state.begin_commit();
                }
                is_in_use
            });
            if is_in_use {
                return Progress::AwaitsApplication;
            }
        }
        let deadline = *revocation.commit_deadline.get_or_insert(cx.now() + COMMIT_WAIT);
        // On a shared socket, a transaction's commit must not queue behind a join.
        let needs_commit =
            cx.state.lock(|state| state.is_transaction_ending || revoking(state).any(PartitionState::awaits_commit));
        if needs_commit && !cx.is_past_or_arm(deadline) {
            return Progress::AwaitsCommit;
        }
        self.revocation = None;
        Progress::Done
    }

    /// Gives up the partitions that have been revoked, except those of `staying`.
    pub fn release_revoked(&mut self, cx: &Context<'_>, staying: &Partitions) {
        cx.state.lock(|state| {
            // Once it has been told that a partition goes, an application may drop the records that it has not committed.
            let may_drop_records =
                state.rebalance.is_observed && (!cx.settings.auto_commits() || state.stores_on_request);
            let is_paused = state.revoking;
            self.partitions.retain(|&tp| {
                let Some(partition) = state.partition(tp) else { return false };
                let must_rewind = may_drop_records && has_progress(partition) && !partition.awaits_commit();
                let stays = !partition.is_revoking || is_paused && staying.contains(&tp) && !must_rewind;
                if !stays {
                    release(state, tp);
                }
                stays
            });
            state.revoking &= !self.partitions.is_empty();
            state.poll_commit();
            state.wakes_handle = true;
        });
    }

    /// Gives up every partition at once, since other members may have them already.
    pub fn lose(&mut self, cx: &Context<'_>, reason: &str) {
        self.unsettle(cx);
        self.revocation = None;
        if self.partitions.is_empty() {
            return;
        }
        emit!(warn, "the partitions in group {} are lost: {}", cx.settings.group_id(), reason);
        cx.state.lock(|state| {
            mem::take(&mut self.partitions).into_iter().for_each(|tp| release(state, tp));
            state.revoking = false;
            state.rebalance.losses = state.rebalance.losses.wrapping_add(1);
            state.rebalance.is_loss_unreported = true;
            state.poll_commit();
            note_change(state);
        });
    }
}

/// The partitions of one topic in an assignment. Gives `None` if an index is out of range.
pub(super) fn partitions_of(topic: u16, indexes: &[i32]) -> Option<Vec<TopicPartition>> {
    let partition = |&index: &i32| u16::try_from(index).ok().filter(|&index| index < u16::MAX);
    indexes.iter().map(|index| Some(TopicPartition { topic, partition: partition(index)? })).collect()
}

fn note_change(state: &mut SubscriptionState) {
    state.rebalance.has_changed = true;
    state.wakes_handle = true;
}

fn revoking(state: &mut SubscriptionState) -> impl Iterator<Item = &PartitionState> {
    state.partitions().iter().filter(|partition| partition.is_revoking)
}

/// Whether the application uses some partition that is going, until it asks for the next record or event.
fn are_in_use_until_poll(state: &mut SubscriptionState) -> bool {
    let current = state.current_record.map(|(source, _)| source);
    state.rebalance.is_in_revoked_event
        || current.and_then(|source| state.unless_stale(source)).is_some_and(|partition| partition.is_revoking)
        || revoking(state).any(|partition| partition.is_announced)
}

/// Whether some partition that is going waits for the end of a hold, or for a commit. Either wakes the runner.
fn are_held_or_uncommitted(state: &mut SubscriptionState, expects_commit: bool) -> bool {
    let expects_commit = expects_commit && !state.rebalance.is_observed;
    revoking(state).any(|partition| partition.held_from != UNKNOWN || expects_commit && has_progress(partition))
}

/// Whether records have been handed over since the partition's last commit.
fn has_progress(partition: &PartitionState) -> bool {
    partition.finished > partition.committed.max(0)
}

fn release(state: &mut SubscriptionState, tp: TopicPartition) {
    let is_in_hand = state.current_record.is_some_and(|(source, _)| source.tp == tp);
    let Some(partition) = state.partition(tp) else { return };
    let is_lost = has_progress(partition) || partition.awaits_commit();
    partition.unassign();
    state.progress_lost |= is_lost;
    state.is_transaction_overtaken |= is_lost || is_in_hand;
}
