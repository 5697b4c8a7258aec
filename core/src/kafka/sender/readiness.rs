//! Which batch a partition can send next, given its topic's state, the producer id and the pages at hand.

use super::partition::{NextBatch, within_dedup_window};
use super::reserve::Reserve;
use super::sequencer::Sequencer;
use super::topic::{Slot, TopicView};
use crate::ErrorCode;
use crate::kafka::context::Context;

impl TopicView<'_> {
    /// What `slot` may send now.
    pub fn next_batch(
        &mut self,
        slot: Slot,
        sequencer: &Sequencer,
        reserve: &mut Reserve,
        context: &mut Context,
    ) -> NextBatch {
        if self.queue.router.count == 0 || self.queue.refusals.is_backing_off(context) {
            return NextBatch::Nothing;
        }
        let (batch_limit, has_backlog) = (self.queue.router.batch_limit, self.has_backlog());
        let partition = self.partition(slot);
        let choice = partition.next_batch(context);
        if choice != NextBatch::New {
            return choice;
        }
        if !sequencer.enrol(partition, &context.config) {
            return NextBatch::Nothing;
        }
        let has_sent = partition.has_sent();
        let Some(next) = partition.waiting.front_mut() else {
            return if partition.open.is_some() && !has_backlog { NextBatch::Open } else { NextBatch::Nothing };
        };
        next.stamp(&context.wall_origin);
        let must_split = next.must_split(batch_limit) || next.count > partition.max_records;
        // A batch that the broker may soon forget goes alone, so that no other can be repeated unawares because of it.
        if !within_dedup_window(next, context) {
            partition.limit_to_one();
            if has_sent {
                return NextBatch::Nothing;
            }
        }
        match must_split {
            false => NextBatch::New,
            true if self.can_split(slot, reserve) => NextBatch::Piece,
            true => NextBatch::Nothing,
        }
    }

    /// Changes `choice` so that its batch is within `limit` bytes, as far as the rules and the pages allow.
    pub fn fit(
        &mut self,
        slot: Slot,
        choice: NextBatch,
        limit: u32,
        reserve: &mut Reserve,
        context: &mut Context,
    ) -> NextBatch {
        let is_refused = self.queue.refusals.is_refused();
        let partition = self.partition(slot);
        let Some(next) = partition.batch(choice).filter(|next| next.count > 1) else { return choice };
        let is_turned_down = matches!(partition.trouble, ErrorCode::CORRUPT_MESSAGE | ErrorCode::MESSAGE_TOO_LARGE)
            && next.is_in_doubt();
        let is_too_large = next.len > limit;
        match choice {
            NextBatch::Numbered if (is_too_large || is_turned_down) && partition.shrink_resend(&context.config) => {
                context.needs_turn = true;
                NextBatch::Nothing
            }
            NextBatch::New if is_too_large || is_refused => {
                // With no page to split it, a batch waits for those in flight to free one, or else goes whole.
                let waits = partition.has_sent() || reserve.is_shared_by_topics() && self.has_batch_out();
                // Splitting a refused batch only saves bytes, which is not worth the pages that other topics need.
                let is_worth_a_page = is_too_large || !reserve.is_shared_by_topics() || reserve.is_ample();
                match is_worth_a_page && self.can_split(slot, reserve) {
                    true => NextBatch::Piece,
                    false if waits => NextBatch::Nothing,
                    false => choice,
                }
            }
            _ => choice,
        }
    }

    /// Whether there are pages for a piece of the oldest waiting batch.
    fn can_split(&mut self, slot: Slot, reserve: &mut Reserve) -> bool {
        let has_sent = self.partition(slot).has_sent();
        let may_grow =
            !reserve.is_shared_by_topics() || if has_sent { reserve.is_ample() } else { reserve.may_grow(self, false) };
        may_grow && reserve.has(1 + u32::from(has_sent))
    }
}
