//! What keeps records from being delivered: a failed connection, or a topic's trouble.

use crate::common::outage_log::OutageLog;
use crate::common::peer::Peer;
use crate::common::time::Span;
use crate::{Cause, Instant};

/// A fault that comes back within this time is the same one recurring.
const QUIET: Span = Span::seconds(90);
/// A fault that has come this often stays reported until it has been quiet.
const RECURRING: u8 = 3;

/// A failure of a connection, or of a request that is about no topic.
#[derive(Clone, Copy)]
pub(crate) struct Fault {
    pub cause: Cause,
    pub peer: Option<Peer>,
    /// Connecting anew does not show it to be over. Only an answer to real work does.
    pub needs_answer: bool,
    /// When it is no longer reported. That is never, until it seems to be over.
    pub until: Instant,
}

#[derive(Default)]
pub(crate) struct Troubles {
    pub fault: Option<Fault>,
    /// The first topic that is held up in this turn.
    pub topic: Option<(Cause, u16)>,
    /// When the last fault will have been quiet for long enough.
    quiet_at: Instant,
    /// How often it has come, with signs of recovery between.
    episodes: u8,
    pub fault_log: OutageLog,
    pub topic_log: OutageLog,
}

impl Troubles {
    pub fn begin_turn(&mut self, now: Instant) {
        self.topic = None;
        self.fault.take_if(|fault| fault.until <= now);
    }

    pub fn end_turn(&mut self) {
        if self.fault.is_none() {
            self.fault_log.end();
        }
        if self.topic.is_none() {
            self.topic_log.end();
        }
    }

    /// The fault, unless it seems to be over.
    pub fn standing(&self) -> Option<&Fault> {
        self.fault.as_ref().filter(|fault| fault.until == Instant::NEVER)
    }

    pub fn report(&mut self, cause: Cause, peer: Option<Peer>, needs_answer: bool, now: Instant) {
        if self.standing().is_none_or(|fault| fault.cause == Cause::StillConnecting) {
            self.episodes = if now < self.quiet_at { self.episodes.saturating_add(1) } else { 1 };
        }
        self.quiet_at = now + QUIET;
        self.fault = Some(Fault { cause, peer, needs_answer, until: Instant::NEVER });
    }

    /// Notes a step of connecting that a wait which times out should know of. It is routine, so it hides no fault.
    pub fn report_pending(&mut self, cause: Cause, peer: Peer) {
        if self.fault.is_none_or(|fault| fault.cause == Cause::StillConnecting) {
            self.fault = Some(Fault { cause, peer: Some(peer), needs_answer: false, until: Instant::NEVER });
        }
    }

    /// `peer` has let us in or, if it has `answered`, done some work.
    pub fn note_success(&mut self, peer: Peer, answered: bool, now: Instant) {
        let is_over = |fault: &Fault| match fault.peer {
            // A broker that has not failed for so long is no longer being tried.
            _ if answered && self.quiet_at <= now => true,
            // Trouble with a bootstrap address is over once any broker answers.
            Some(with) => (with == peer || !with.is_broker()) && (answered || !fault.needs_answer),
            None => answered,
        };
        if self.standing().is_some_and(is_over) {
            self.end_at(now, now);
        }
    }

    /// The fault is over at `time`, unless it keeps recurring.
    pub fn end_at(&mut self, time: Instant, now: Instant) {
        if let Some(fault) = self.fault.as_mut().filter(|fault| fault.until == Instant::NEVER) {
            fault.until = if self.episodes >= RECURRING { time.max(self.quiet_at) } else { time };
        }
        self.fault.take_if(|fault| fault.until <= now);
    }
}
