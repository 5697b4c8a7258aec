//! Keeping the records that the cluster refuses, and ending the waits for them.

use super::Engine;
use crate::accumulator::LaneId;
use crate::{Cause, ErrorCode, Trouble};

impl Engine {
    /// Acts on a refusal in the answer for one of `lane`'s batches.
    pub(super) fn take_refusal(&mut self, lane: LaneId, code: ErrorCode) {
        let cause = Cause::Broker(code);
        // A broker that fails unexpectedly may do so for one partition alone.
        if code == ErrorCode::UNKNOWN_SERVER_ERROR {
            return self.refuse(lane, &Trouble::new(cause));
        }
        let queue = self.topics.queue(lane);
        queue.is_accepted = false;
        queue.new_refusal = Some(code);
        queue.is_refused = true;
        self.tell_senders(lane.topic(), 0, Some(cause));
    }

    /// A batch of `topic` has been delivered.
    pub(super) fn note_accepted(&mut self, topic: u16) {
        let queue = self.topics.head_mut(topic);
        // Its backlog may have been held back until now.
        self.findings.again |= !core::mem::replace(&mut queue.is_accepted, true);
        if core::mem::take(&mut queue.is_refused) {
            queue.refused_tries = 0;
            self.tell_senders(topic, 0, None);
        }
    }

    /// Ends the waits for the records of `lane`, which stay where they are.
    pub(super) fn refuse(&mut self, lane: LaneId, refusal: &Trouble) {
        let partition = self.topics.lane(lane);
        if !partition.is_busy() {
            return;
        }
        partition.refused_in = Some(self.generation);
        let refusal = self.refusal.insert(*refusal);
        refusal.set_topic(self.cluster.topics.name(lane.topic()));
        if let Some(tracking) = self.duties.tracking {
            (tracking.refuse)(&self.shared, lane, partition, refusal);
        }
    }
}
