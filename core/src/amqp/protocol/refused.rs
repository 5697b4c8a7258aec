//! The destinations that the broker refuses, and when each is tried again.

use crate::amqp::Reason;
use crate::amqp::destination::Destination;
use crate::common::backoff::{Backoff, Random};
use crate::common::logging::emit;
use crate::common::outage_log::OutageLog;
use crate::common::storage::Table;
use crate::common::time::{Span, Timer};
use crate::{Instant, Trouble};

/// A refusal that may end by itself counts as *lasting* only after this long, which is more than a failover takes.
/// Any other refusal is lasting at once. Only a lasting refusal ends the callers' waits.
pub(super) const GRACE: Span = Span::seconds(5);

/// The pauses between attempts.
const BACKOFF: Backoff = Backoff { first: Span(100), max: Span::seconds(1) };
/// The pauses if each attempt can leave another copy of the message in some queue.
const BACKOFF_WITH_REPEATS: Backoff = Backoff { first: Span::seconds(1), max: Span::seconds(30) };

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum DestinationState {
    Accepting,
    /// Its next message is a *probe*: it goes alone, to show whether the refusal is over.
    Probing,
    /// Its messages are kept aside unsent.
    Refused,
}

pub(in crate::amqp) struct RefusedDestination {
    /// The destination's hash. `None` stands for every destination that did not fit the table.
    key: Option<u32>,
    refusal: Trouble,
    since: Instant,
    failures: u16,
    /// `None` while it is being probed.
    retry_at: Option<Instant>,
    /// The flush generation in which it was last refused, if the refusal is a lasting one.
    refused_in: Option<u32>,
}

pub(super) struct RefusedDestinations {
    /// The destination that a receipt was last told of comes first, so that the receipt's error can name it.
    destinations: Table<RefusedDestination>,
    is_retry_due: bool,
    random: Random,
    log: OutageLog,
}

impl RefusedDestinations {
    pub fn new(destinations: Table<RefusedDestination>, entropy: u32) -> Self {
        Self { destinations, is_retry_due: false, random: Random::new(entropy), log: OutageLog::default() }
    }

    pub fn is_empty(&self) -> bool {
        self.destinations.is_empty()
    }

    /// Whether some destination is due for another attempt, which waits for the entry queue to drain.
    pub fn is_retry_due(&self) -> bool {
        self.is_retry_due
    }

    /// The state of the destination that has this `hash`.
    pub fn state(&self, hash: u32) -> DestinationState {
        match self.find(hash).map(|index| &self.destinations[index]) {
            None => DestinationState::Accepting,
            Some(known) if known.retry_at.is_none() => DestinationState::Probing,
            Some(_) => DestinationState::Refused,
        }
    }

    /// Takes in the refusal of a message for `destination`.
    pub fn add(&mut self, destination: &Destination<'_>, reason: Reason, generation: u32, now: Instant) {
        let refusal = destination.trouble(reason.into());
        if self.log.should_log(refusal.cause(), destination.hash() as u16) {
            emit!(warn, "{}", refusal);
        }
        let index = self.find(destination.hash()).unwrap_or_else(|| {
            let key = (self.destinations.room() > 1).then(|| destination.hash());
            let new = RefusedDestination { key, refusal, since: now, failures: 0, retry_at: None, refused_in: None };
            self.destinations.push(new);
            self.destinations.len() - 1
        });
        let known = &mut self.destinations[index];
        known.refusal = refusal;
        known.refused_in = (!reason.may_pass() || known.since + GRACE <= now).then_some(generation);
        // Messages that were in flight together count as one attempt.
        if known.retry_at.is_none() {
            let is_only_queue = reason == Reason::Rejected && destination.is_queue();
            let backoff = if reason.may_pass() && !is_only_queue { BACKOFF_WITH_REPEATS } else { BACKOFF };
            known.retry_at = Some(now + backoff.after(&mut known.failures, &mut self.random));
        }
    }

    /// A message for `destination` has got its outcome. Gives whether it was a probe, which ends the refusal.
    pub fn end_probe(&mut self, destination: &Destination<'_>) -> bool {
        let probed = self.find(destination.hash()).filter(|&index| self.destinations[index].retry_at.is_none());
        probed.map(|index| self.destinations.remove(index)).is_some()
    }

    /// A declaration has succeeded, so a missing exchange may exist now. The next attempt for that exchange is put off,
    /// since a binding may be about to follow, and without the binding its messages would be returned.
    pub fn note_declared(&mut self, now: Instant) {
        let missing = Reason::NoSuchExchange.into();
        for known in self.destinations.iter_mut().filter(|known| known.refusal.cause() == missing) {
            // An attempt is put off only once, or a stream of declarations would prevent it.
            if known.refused_in.take().is_some() {
                known.retry_at = known.retry_at.and(Some(now + BACKOFF.max));
            }
        }
    }

    /// The refusal that ends the wait for a message to `destination`, if it is a lasting one.
    pub fn refusal_for_receipt(&mut self, destination: &Destination<'_>) -> Option<&Trouble> {
        let index = self.find(destination.hash()).filter(|&index| self.destinations[index].refused_in.is_some())?;
        self.destinations.swap(0, index);
        self.destinations.first().map(|known| &known.refusal)
    }

    /// Begins to probe the destinations that are due, once the entry queue `is_drained`. Gives whether it has begun.
    pub fn poll_retry(&mut self, timer: &mut Timer, is_drained: bool) -> bool {
        // If a destination is still being probed by now, it had no message left to probe it with.
        while is_drained && let Some(index) = self.destinations.iter().position(|known| known.retry_at.is_none()) {
            self.destinations.remove(index);
        }
        let is_due = self.destinations.iter().filter_map(|known| known.retry_at).any(|time| timer.is_past_or_arm(time));
        self.is_retry_due = is_due && !is_drained;
        let begins = is_due && is_drained;
        if begins {
            self.destinations.iter_mut().for_each(|known| _ = known.retry_at.take_if(|time| timer.is_past(*time)));
        }
        begins
    }

    pub fn end_turn(&mut self) {
        if self.is_empty() {
            self.log.end();
        }
    }

    /// The refusal to report. A lasting one comes before any other.
    pub fn trouble(&self) -> Option<Trouble> {
        self.lasting_refusal().or(self.destinations.first().map(|known| &known.refusal)).copied()
    }

    pub fn lasting_refusal(&self) -> Option<&Trouble> {
        self.destinations.iter().find(|known| known.refused_in.is_some()).map(|known| &known.refusal)
    }

    /// For each destination, the flush generation of its last refusal, if that is a lasting one.
    pub fn generations(&self) -> impl Iterator<Item = Option<u32>> {
        self.destinations.iter().map(|known| known.refused_in)
    }

    fn find(&self, hash: u32) -> Option<usize> {
        let position = |key| self.destinations.iter().position(|known| known.key == key);
        position(Some(hash)).or_else(|| position(None))
    }
}
