//! When to leave the followers that leaders have sent this consumer to.

use super::context::Context;
use crate::Instant;
use crate::common::time::Span;
use crate::kafka::client::NO_LEADER;
use crate::kafka::consumer::partition_state::TopicPartition;

/// After a follower has failed, requests name no rack for this long. Its leader might otherwise name it again at once.
const AVOID_FOR: Span = Span::seconds(30);

/// How often the leaders are asked again. Only they know whether a follower has fallen behind.
const KEEP_FOR: Span = Span::seconds(300);

#[derive(Default)]
pub(super) struct Followers {
    avoid_until: Instant,
    keep_until: Instant,
}

impl Followers {
    pub fn are_avoided(&self, now: Instant) -> bool {
        now < self.avoid_until
    }

    /// Sends every partition back to its leader, if that is due.
    pub fn poll(&mut self, cx: &Context<'_>) {
        if self.keep_until <= cx.now() {
            self.keep_until = cx.now() + KEEP_FOR;
            cx.state.lock(|state| state.partitions().iter_mut().for_each(|partition| partition.follower = NO_LEADER));
        }
    }

    /// Sends a partition whose follower has failed back to its leader.
    pub fn leave(&mut self, cx: &Context<'_>, tp: TopicPartition) {
        self.avoid_until = cx.now() + AVOID_FOR;
        cx.state.with_partition(tp, |partition| partition.follower = NO_LEADER);
    }
}
