//! Telling callers that wait for room that pages have come free.
//!
//! On a host, putting a thread to sleep and waking it costs as much as hundreds of sends. So while a large pool stays
//! nearly full, the pages that each reply frees are left to add up for a moment. `try_send` can take them at once.

use core::mem;

use super::partition::Partition;
use super::topic::{Inquiry, TopicView};
use crate::Instant;
use crate::common::gated::Gated;
use crate::common::ledger::Progress;
use crate::common::time::{Span, Timer};
use crate::common::{heap, wake};
use crate::kafka::context::Context;
use crate::kafka::shared::{Shared, State};

/// The longest that a caller goes on waiting although there is room.
const MAX_DELAY: Span = Span(20);

#[derive(Default)]
pub(super) struct RoomWakeups {
    /// When waiting callers must be woken for the pages that have come free. Only memory on the heap puts that off.
    due: Gated<Option<Instant>, { heap::IS_PRESENT as usize }>,
}

impl RoomWakeups {
    /// Pages or receipts have come free.
    #[inline(always)]
    pub fn note_freed(&mut self, shared: &Shared, context: &mut Context) {
        match self.due.get_mut().filter(|_| shared.limits.tuning.defers_room_wakeups()) {
            Some(due) => _ = due.get_or_insert(context.timer.after(MAX_DELAY)),
            None => context.note_progress(true),
        }
    }

    /// Whether callers that wait for room are to be woken in this turn.
    #[inline(always)]
    pub fn is_due(&mut self, shared: &Shared, context: &mut Context, is_producing: bool) -> bool {
        let Some(&due) = self.due.as_ref() else { return true };
        let is_due = context.progress().is_some()
            || !is_producing
            || !shared.lock(|state| state.accumulator.supply.is_large_and_nearly_full())
            || context.timer.is_past_or_arm(due);
        if is_due {
            *self = Self::default();
        }
        context.note(Progress::DELIVERIES.when(is_due));
        is_due
    }
}

/// Tells callers of the pages that `topic` has freed and, if it `wakes_callers`, wakes the first that has room.
/// Gives whether the topic stays active.
pub(super) fn release(topic: &mut TopicView<'_>, shared: &Shared, wakes_callers: bool, timer: &mut Timer) -> bool {
    let has_topics = shared.has_topics();
    let mut is_active =
        !has_topics || topic.queue.inquiry != Inquiry::None || topic.partitions().any(Partition::is_busy);
    let (id, queue) = (topic.id(), &mut *topic.queue);
    if has_topics && is_active && queue.freed == 0 && !(queue.is_short && wakes_callers) {
        return true;
    }
    let sender = shared.lock(|State { accumulator, ledger, .. }| {
        let (supply, buffer) = (&mut accumulator.supply, accumulator.topics.head_mut(id));
        if has_topics {
            supply.release(&mut buffer.share, mem::take(&mut queue.freed));
            is_active = is_active || !buffer.try_to_rest();
            queue.is_short = buffer.share.is_short;
        }
        wakes_callers.then(|| supply.next_sender(&mut buffer.share, ledger, timer))?
    });
    sender.into_iter().for_each(wake::task);
    is_active
}
