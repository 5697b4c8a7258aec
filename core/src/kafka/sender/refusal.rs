//! What is known of the cluster's refusals of one topic. Refused records are kept, and tried again.

use crate::kafka::client::Refusal;
use crate::kafka::context::Context;
use crate::{Cause, ErrorCode, Instant};

/// How the broker has answered a topic's batches.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Standing {
    #[default]
    Untried,
    /// The broker has taken a batch, and refused none since.
    Accepted,
    /// The broker refuses the batches, so only one is tried at a time.
    Refused,
}

#[derive(Default)]
pub(super) struct Refusals {
    standing: Standing,
    attempts: u16,
    /// The error of a refusal that has come since the last turn.
    unreported: ErrorCode,
    /// The last refusal of any of the topic's records.
    pub last: Option<Refusal>,
    retry_at: Instant,
}

impl Refusals {
    pub fn is_accepted(&self) -> bool {
        self.standing == Standing::Accepted
    }

    pub fn is_refused(&self) -> bool {
        self.standing == Standing::Refused
    }

    /// The broker has refused a batch with the error `code`.
    pub fn note_refused(&mut self, code: ErrorCode) {
        self.standing = Standing::Refused;
        self.unreported = code;
    }

    /// The broker has taken a batch. Gives whether that ends a refusal.
    pub fn note_accepted(&mut self) -> bool {
        let was_refused = self.is_refused();
        self.standing = Standing::Accepted;
        self.attempts = 0;
        was_refused
    }

    pub fn take_unreported(&mut self) -> Option<Cause> {
        let code = core::mem::take(&mut self.unreported);
        (code != ErrorCode::NONE).then_some(Cause::Broker(code))
    }

    /// Whether the topic must wait before it tries another batch.
    pub fn is_backing_off(&self, context: &mut Context) -> bool {
        self.is_refused() && !context.timer.is_past_or_arm(self.retry_at)
    }

    /// A batch of the topic is being sent.
    pub fn note_attempt(&mut self, context: &mut Context) {
        if self.is_refused() {
            self.retry_at = context.retry_at(&mut self.attempts);
        }
    }
}
