//! What the searches for a partition's batches in doubt may spend in all, and how much one Fetch asks for.

use crate::Instant;
use crate::common::time::Span;
use crate::kafka::context::Context;

/// A 2 kB/s link carries a first Fetch well within the default timeout.
const FIRST_FETCH_BYTES: u32 = 16 * 1024;
/// A Fetch asks for four times as much after a prompt reply, so many times.
const MAX_GROWTHS: u8 = 3;
const PROMPT_REPLY: Span = Span::seconds(2);
const MAX_FAILURES: u16 = 8;

#[derive(Default)]
pub struct Budget {
    bytes: u32,
    /// The time that requests have been in flight. An outage between two requests costs none.
    millis: u32,
    failures: u16,
    growths: u8,
    retry_at: Option<Instant>,
}

impl Budget {
    pub fn is_spent(&self, max_bytes: u32, context: &Context) -> bool {
        self.bytes >= max_bytes || self.failures >= MAX_FAILURES || self.time_left(context) == Span(0)
    }

    /// There is time for one connection to fall silent, and for another to be tried.
    pub fn time_left(&self, context: &Context) -> Span {
        Span(context.config.request_timeout.0.saturating_mul(2).saturating_sub(self.millis))
    }

    pub fn fetch_bytes(&self, max_bytes: u32) -> u32 {
        (FIRST_FETCH_BYTES << (2 * self.growths)).min(max_bytes.saturating_sub(self.bytes))
    }

    /// Whether the pause after a failure is still running. If so, the runner will wake at its end.
    pub fn is_pausing(&self, context: &mut Context) -> bool {
        self.retry_at.is_some_and(|retry_at| !context.timer.is_past_or_arm(retry_at))
    }

    pub fn spend_bytes(&mut self, bytes: u32) {
        self.bytes = self.bytes.saturating_add(bytes);
    }

    /// Counts the time of a request that is over, and gives it.
    pub fn spend_time(&mut self, sent_at: Instant, context: &Context) -> Span {
        let elapsed = context.timer.now.since(sent_at);
        self.millis = self.millis.saturating_add(elapsed.0);
        elapsed
    }

    pub fn note_fetched(&mut self, elapsed: Span) {
        self.growths = (self.growths + u8::from(elapsed < PROMPT_REPLY)).min(MAX_GROWTHS);
    }

    pub fn note_failure(&mut self, context: &mut Context) {
        self.growths = 0;
        self.retry_at = Some(context.retry_at(&mut self.failures));
    }

    /// Asking again would be of no use.
    pub fn give_up(&mut self) {
        self.failures = MAX_FAILURES;
    }
}
