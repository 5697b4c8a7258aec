//! The seam between I/O and everything else.

use core::task::Waker;

use super::Outgoing;
use crate::common::time::Timer;
use crate::{Cause, Instant};

/// A protocol with no I/O of its own: bytes and the time go in; bytes and a deadline come out.
///
/// The driver calls `advance`, which takes a *turn*, and then polls every link. When that moves no link on, the
/// driver calls `rest`. So no method needs to wake anything. Links are numbered from 0.
pub(crate) trait Protocol {
    /// Sets how many links there can be at once.
    fn limit_links(&mut self, limit: usize);

    /// How many links have been needed so far.
    fn links(&self) -> usize {
        1
    }

    /// Takes in new work, and acts on deadlines.
    fn advance(&mut self, now: Instant);

    /// The time of this turn, and the deadline at which the next is due.
    fn timer(&mut self) -> &mut Timer;

    /// Arranges for new work to wake `waker`, unless there is some already.
    fn rest(&mut self, waker: &Waker) -> Rest;

    /// The host and port that a closed link should connect to, if any. `closed` will follow, whatever happens.
    fn next_peer(&mut self, link: usize) -> Option<(&str, u16)>;

    fn opened(&mut self, link: usize);

    /// Fills the empty `out` with the link's next write, if there is one.
    fn next_write(&mut self, link: usize, out: &mut Outgoing) -> bool;

    /// All of `out` has been written. Takes back its loans.
    fn written(&mut self, link: usize, out: &mut Outgoing);

    /// Whether a stream that takes turns should read.
    fn awaits_reply(&self, link: usize) -> bool;

    /// Takes what it can off the front of `input`. The rest is offered again, with more after it.
    fn received(&mut self, link: usize, input: &mut &[u8]) -> Result<(), Cause>;

    /// Whether the link must not read, because the protocol has no room for the rest of a reply.
    fn is_held(&mut self, _link: usize) -> bool {
        false
    }

    /// Whether a hold has just ended. The bytes that were left over are then offered again, without a read.
    fn take_resumed(&mut self, _link: usize) -> bool {
        false
    }

    /// Whether the link should end now.
    fn hangup(&mut self, link: usize) -> Option<Hangup>;

    /// The link has ended, or never opened. Takes back the loans of `out`.
    fn closed(&mut self, link: usize, how: Hangup, out: &mut Outgoing);
}

/// How a link ends.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Hangup {
    /// It has done its work.
    Done,
    /// It is cut short through no fault of the peer.
    Abandoned,
    /// It is cut short because its user is closing.
    Closing,
    Failed(Cause),
}

pub(crate) enum Rest {
    /// New work came during the turn.
    Busy,
    /// There is nothing to do until the timer is due.
    Idle,
    /// The protocol is closed, and so is every link.
    Finished,
}
