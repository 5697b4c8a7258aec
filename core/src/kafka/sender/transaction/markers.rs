//! Waiting for the last transaction's markers, in the second dialect.
//!
//! A coordinator answers EndTxn before it has written the markers. A repeat of that request succeeds only after. There
//! are two reasons to ask:
//!
//! - A leader that gets a batch before then pauses for 20 ms, which is many round trips on a fast link.
//! - Kafka 4.0 answers an abort of the next transaction before then as if the producer were fenced.

use crate::Instant;
use crate::common::time::{Span, Timer};
use crate::kafka::wire::batch::ProducerIdAndEpoch;

/// An EndTxn that is answered within this time shows a link on which asking costs less than the leader's pause.
const FAST_ANSWER: Span = Span(10);

/// The EndTxn to repeat.
#[derive(Clone, Copy)]
pub(super) struct LastEnd {
    pub producer: ProducerIdAndEpoch,
    pub commits: bool,
}

#[derive(Default)]
pub(super) struct Markers {
    /// It is `None` once the markers are known to be written.
    pub pending: Option<LastEnd>,
    /// Batches wait for the markers, unless nobody has asked about those by this time.
    hold_until: Option<Instant>,
}

impl Markers {
    /// The markers of an `end` that was sent at `sent_at`, and has just succeeded.
    pub fn after(end: LastEnd, sent_at: Instant, timer: &Timer) -> Self {
        let took = Span(timer.now.tick().wrapping_sub(sent_at.tick()));
        // Writing them takes about two such answers: one from the partitions, and one from the coordinator's log.
        Self { pending: Some(end), hold_until: (took <= FAST_ANSWER).then(|| timer.after(Span(2 * took.0 + 2))) }
    }

    pub fn begin_turn(&mut self, now: Instant) {
        self.hold_until.take_if(|until| *until <= now);
    }

    pub fn holds_batches(&self) -> bool {
        self.hold_until.is_some()
    }

    /// The coordinator is being asked, so batches that wait go on waiting for its answer.
    pub fn note_asked(&mut self) {
        self.hold_until = self.hold_until.and(Some(Instant::NEVER));
    }

    /// The coordinator has given no answer. Holding batches only saves time, so they go.
    pub fn release_batches(&mut self) {
        self.hold_until = None;
    }
}
