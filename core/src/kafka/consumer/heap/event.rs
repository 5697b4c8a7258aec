//! Telling the application of rebalances, in order with the records.

use alloc::string::String;
use alloc::vec::Vec;
use core::mem;

use crate::Error;
use crate::common::time::Span;
use crate::kafka::consumer::Subscription;
use crate::kafka::consumer::availability::Availability;
use crate::kafka::consumer::handle::Consumer;
use crate::kafka::consumer::partition_state::{FetchPosition, PartitionState, TopicPartition};
use crate::kafka::consumer::received::Received;
use crate::kafka::consumer::subscription_state::SubscriptionState;

/// A record, or a change in a member's partitions, from [`Consumer::next_event`].
///
/// A list of partitions has each one's topic and index, and is never empty.
#[derive(Debug)]
pub enum Event<'a> {
    /// The next record.
    Record(Received<'a>),
    /// These partitions have come. None of their records has been handed over yet, so this is the time to seek.
    Assigned(Vec<(String, u32)>),
    /// These partitions are going, and none of their records follows. They stay this member's until the next event is
    /// asked for, so store and commit now.
    Revoked(Vec<(String, u32)>),
    /// These partitions are gone, and another member may be reading them. Their offsets cannot be committed, so drop
    /// the records that are not stored yet.
    Lost(Vec<(String, u32)>),
}

pub(super) async fn next(consumer: &mut Consumer, limit: Span) -> Result<Option<Event<'_>>, Error> {
    if consumer.settings.joins && !mem::replace(&mut consumer.takes_events, true) {
        // Another kind of call may have passed over some events.
        consumer.shared.lock(|state| (state.rebalance.has_changed, state.rebalance.is_observed) = (true, true));
    }
    if consumer.advance_at_once() {
        return Ok(Some(Event::Record(consumer.record())));
    }
    let shared = consumer.producer.shared.clone();
    let mut wait = shared.wait_for_records(limit);
    loop {
        match consumer.peek_or_rebalance()? {
            Availability::Record => {
                consumer.finished = true;
                return Ok(Some(Event::Record(consumer.record())));
            }
            Availability::Rebalance => {
                if let Some(event) = consumer.shared.lock(|state| take_change(state, &consumer.settings)) {
                    return Ok(Some(event));
                }
            }
            Availability::NothingYet => wait.progress().await.map_err(|error| consumer.explain_timeout(error))?,
            Availability::NoMore => return Ok(None),
        }
    }
}

/// Gives the next difference between the consumer's partitions and those that the application has been told of.
fn take_change(state: &mut SubscriptionState, settings: &Subscription) -> Option<Event<'static>> {
    if mem::take(&mut state.rebalance.is_loss_unreported)
        && let Some(lost) = announce(state, settings, |it| it.is_announced)
    {
        return Some(Event::Lost(lost));
    }
    if let Some(revoked) = announce(state, settings, |it| it.is_announced && it.is_revoking) {
        state.rebalance.is_in_revoked_event = true;
        return Some(Event::Revoked(revoked));
    }
    state.rebalance.has_changed = false;
    let has_come =
        |it: &PartitionState| !it.is_announced && !it.is_revoking && it.position != FetchPosition::Unassigned;
    announce(state, settings, has_come).map(Event::Assigned)
}

/// Lists the partitions that have `changed`, unless there are none, and notes that the application knows of the change.
fn announce(
    state: &mut SubscriptionState,
    settings: &Subscription,
    changed: fn(&PartitionState) -> bool,
) -> Option<Vec<(String, u32)>> {
    let mut partitions = Vec::new();
    let newer_names = state.newer_names();
    for (topic, name) in (0..).zip(newer_names.as_ref().unwrap_or(&settings.topics).iter()) {
        for index in 0.. {
            let Some(partition) = state.partition(TopicPartition { topic, partition: index }) else { break };
            if changed(partition) {
                partition.is_announced = !partition.is_announced;
                partitions.push((name.into(), index.into()));
            }
        }
    }
    (!partitions.is_empty()).then_some(partitions)
}
