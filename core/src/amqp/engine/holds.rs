//! The destinations that the broker refuses, and when each is tried again.

use heapless::Vec;

use crate::amqp::Reason;
use crate::amqp::destination::Destination;
use crate::common::backoff::{Backoff, Random};
use crate::common::time::{Span, Timer};
use crate::{Instant, Trouble};

/// The last of these stands for every destination that has no hold of its own.
const HOLDS: usize = if cfg!(heap) { 32 } else { 4 };

/// A refusal that may pass by itself ends waits only once it has lasted this long. A failover takes less.
pub(super) const GRACE: Span = Span::seconds(5);

/// The pauses between attempts, unless an attempt can leave a copy in some queue.
const BACKOFF: Backoff = Backoff { first: Span(100), max: Span::seconds(1) };
const BACKOFF_WITH_REPEATS: Backoff = Backoff { first: Span::seconds(1), max: Span::seconds(30) };

/// What a hold means for a message.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Clearance {
    Free,
    /// It goes alone, to show whether the refusal is over.
    Probe,
    Held,
}

struct Hold {
    /// The destination's hash, or `None` for all others.
    key: Option<u32>,
    refusal: Trouble,
    since: Instant,
    failures: u16,
    /// `None` while it is being probed.
    retry_at: Option<Instant>,
    /// The flush generation in which it was last refused, if the refusal is a lasting one.
    refused_in: Option<u32>,
}

/// The hold that a wait last heard of comes first.
pub(super) struct Holds {
    holds: Vec<Hold, HOLDS>,
    random: Random,
}

impl Holds {
    pub fn new(entropy: u32) -> Self {
        Self { holds: Vec::new(), random: Random::new(entropy) }
    }

    pub fn is_empty(&self) -> bool {
        self.holds.is_empty()
    }

    pub fn clearance(&self, destination: &Destination<'_>) -> Clearance {
        match self.find(destination).map(|index| self.holds[index].retry_at) {
            None => Clearance::Free,
            Some(None) => Clearance::Probe,
            Some(Some(_)) => Clearance::Held,
        }
    }

    /// Takes in the refusal of a message for `destination`.
    pub fn refuse(&mut self, destination: &Destination<'_>, reason: Reason, generation: u32, now: Instant) -> Trouble {
        let refusal = destination.trouble(reason.into());
        let index = self.find(destination).unwrap_or_else(|| {
            let key = (self.holds.len() < HOLDS - 1).then(|| destination.hash());
            _ = self.holds.push(Hold { key, refusal, since: now, failures: 0, retry_at: None, refused_in: None });
            self.holds.len() - 1
        });
        let hold = &mut self.holds[index];
        hold.refusal = refusal;
        hold.refused_in = (!reason.may_pass() || hold.since + GRACE <= now).then_some(generation);
        // Messages that were in flight together count as one attempt.
        if hold.retry_at.is_none() {
            let is_only_queue = reason == Reason::Rejected && destination.is_queue();
            let backoff = if reason.may_pass() && !is_only_queue { BACKOFF_WITH_REPEATS } else { BACKOFF };
            hold.retry_at = Some(now + backoff.after(&mut hold.failures, &mut self.random));
        }
        refusal
    }

    /// A message for `destination` has got its outcome. Gives whether it was a probe, which ends the hold.
    pub fn release(&mut self, destination: &Destination<'_>) -> bool {
        let probed = self.find(destination).filter(|&index| self.holds[index].retry_at.is_none());
        probed.map(|index| self.holds.remove(index)).is_some()
    }

    /// A declaration has succeeded, so a missing exchange may be there now. Its next attempt is put off, since a
    /// binding may be about to follow and its messages would be returned without that.
    pub fn note_declared(&mut self, now: Instant) {
        for hold in self.holds.iter_mut().filter(|hold| hold.refusal.cause() == Reason::NoSuchExchange.into()) {
            // Only once for each attempt, or a stream of declarations would prevent the next.
            if hold.refused_in.take().is_some() {
                hold.retry_at = hold.retry_at.and(Some(now + BACKOFF.max));
            }
        }
    }

    /// The lasting refusal to tell a receipt for `destination` of.
    pub fn report(&mut self, destination: &Destination<'_>) -> Option<Trouble> {
        let index = self.find(destination).filter(|&index| self.holds[index].refused_in.is_some())?;
        self.holds.swap(0, index);
        Some(self.holds[0].refusal)
    }

    /// Whether it is time to try some destination again.
    pub fn is_due(&self, timer: &mut Timer) -> bool {
        self.holds.iter().filter_map(|hold| hold.retry_at).any(|time| timer.is_past_or_arm(time))
    }

    /// Has the next message for each destination that is due go as a probe.
    pub fn begin_probes(&mut self, now: Instant) {
        self.holds.iter_mut().for_each(|hold| _ = hold.retry_at.take_if(|time| *time <= now));
    }

    /// Forgets the holds that no message was left to probe.
    pub fn end_probes(&mut self) {
        self.holds.retain(|hold| hold.retry_at.is_some());
    }

    pub fn trouble(&self) -> Option<Trouble> {
        self.refusal().or(self.holds.first().map(|hold| hold.refusal))
    }

    /// A lasting refusal.
    pub fn refusal(&self) -> Option<Trouble> {
        self.holds.iter().find(|hold| hold.refused_in.is_some()).map(|hold| hold.refusal)
    }

    /// For each hold, the flush generation of its last refusal, if that is a lasting one.
    pub fn refused_in(&self) -> impl Iterator<Item = Option<u32>> {
        self.holds.iter().map(|hold| hold.refused_in)
    }

    fn find(&self, destination: &Destination<'_>) -> Option<usize> {
        let position = |key| self.holds.iter().position(|hold| hold.key == key);
        position(Some(destination.hash())).or_else(|| position(None))
    }
}
