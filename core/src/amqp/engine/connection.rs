//! The connection: its handshake, its heartbeats, its end, and the pause before the next.

use core::cell::Cell;
use core::mem;

use crate::amqp::wire::{Channel, Closing, FRAME_MAX, FRAME_MIN, Replies, methods};
use crate::amqp::{Config, Reason};
use crate::common::backoff::Random;
use crate::common::codec::Writer;
use crate::common::link::Hangup;
use crate::common::time::{Span, Timer};
use crate::{Cause, Instant};

/// How long the exchange of close and close-ok may take.
const GOODBYE_LIMIT: Span = Span::seconds(1);

/// How long an answer may take when there are no heartbeats.
const SILENCE_LIMIT: Span = Span::seconds(60);

/// The same while the broker blocks publishing. Only a new connection can tell a long alarm from a dead link.
const BLOCKED_SILENCE_LIMIT: Span = Span::seconds(300);

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Phase {
    #[default]
    Closed,
    Connecting,
    Greeting,
    LoggingIn,
    Opening,
    Open,
    Leaving,
    /// The broker has closed it.
    Dismissed(Reason),
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum ChannelState {
    #[default]
    Closed,
    Opening,
    Open,
    /// The broker has closed it, and awaits the close-ok.
    Broken,
}

/// What lasts as long as one socket.
#[derive(Default)]
pub(super) struct Connection {
    pub phase: Phase,
    /// The method that begins the phase has yet to be written.
    owed: bool,
    /// When the handshake or the goodbye must be over.
    deadline: Instant,
    heard: Instant,
    spoke: Instant,
    heartbeat_due: bool,
    pub writing: bool,
    /// An answer was due when the deadlines were last looked at.
    was_expected: bool,
    /// Nothing is read unless an answer is due, so silence means nothing otherwise.
    pub takes_turns: Cell<bool>,
    pub blocked: bool,
    pub frame_max: u32,
    channel_max: u8,
    channels: [ChannelState; 2],
    pub replies: Replies,
    /// The reason of a return whose stamp is still to come.
    pub returning: Option<Reason>,
    pub ending: Option<Hangup>,
}

impl Connection {
    pub fn connecting(deadline: Instant) -> Self {
        Self { phase: Phase::Connecting, deadline, ..Self::default() }
    }

    pub fn enter(&mut self, phase: Phase) {
        (self.phase, self.owed) = (phase, true);
    }

    /// Moves the handshake on, if the broker spoke in its turn.
    pub fn proceed(&mut self, from: Phase, to: Phase) -> Result<(), Cause> {
        if self.phase != from || self.owed {
            return Err(Cause::Malformed);
        }
        self.enter(to);
        Ok(())
    }

    /// Zero means no limit, but RabbitMQ does not take that for an answer.
    pub fn tune(&mut self, channel_max: u16, frame_max: u32) -> Result<(), Cause> {
        self.channel_max = if channel_max == 1 { 1 } else { 2 };
        self.frame_max = match frame_max {
            FRAME_MIN..=FRAME_MAX => frame_max,
            1..FRAME_MIN => return Err(Cause::Malformed),
            _ => FRAME_MAX,
        };
        self.proceed(Phase::LoggingIn, Phase::Opening)
    }

    pub fn dismiss(&mut self, closing: &Closing<'_>, now: Instant) {
        // A limit on connections has the code of a refused virtual host, but passes.
        let is_limit = closing.text.windows(16).any(|words| words == b"connection limit");
        self.enter(Phase::Dismissed(match (self.phase, closing.reason) {
            (Phase::LoggingIn, Reason::AccessRefused) => Reason::LoginRefused,
            (Phase::Opening, Reason::Other(530)) if !is_limit => Reason::VirtualHostRefused,
            (_, reason) => reason,
        }));
        self.deadline = now + GOODBYE_LIMIT;
    }

    pub fn channel(&mut self, channel: Channel) -> &mut ChannelState {
        &mut self.channels[channel as usize - 1]
    }

    pub fn awaits_reply(&self) -> bool {
        match self.phase {
            Phase::Open => self.blocked || self.channels.contains(&ChannelState::Opening),
            Phase::Dismissed(_) => false,
            _ => !self.owed,
        }
    }

    pub fn heard(&mut self, now: Instant) {
        self.heard = now;
    }

    /// Writes the method that begins the phase, or a heartbeat, if one is due.
    pub fn write_own(&mut self, out: &mut Writer<'_>, config: &Config) {
        match (self.phase, mem::take(&mut self.owed)) {
            (Phase::Greeting, true) => methods::greet(out),
            (Phase::LoggingIn, true) => methods::log_in(out, config),
            (Phase::Opening, true) => methods::open(out, config, self.channel_max, self.frame_max),
            (Phase::Leaving, true) => methods::close(out),
            (Phase::Dismissed(_), true) => methods::accept_close(out),
            (Phase::Open, _) if self.heartbeat_due => methods::heartbeat(out),
            _ => {}
        }
    }

    pub fn written(&mut self, now: Instant) {
        (self.writing, self.heartbeat_due, self.spoke) = (false, false, now);
        if matches!(self.phase, Phase::Dismissed(_)) && !self.owed {
            self.ending = Some(Hangup::Done);
        }
    }

    /// Acts on deadlines. The broker is `expected` to speak if an answer is due, and what has been written may
    /// take `time_to_arrive`.
    pub fn tend(&mut self, timer: &mut Timer, config: &Config, expected: bool, time_to_arrive: Span) {
        let timeout = u32::from(config.heartbeat) * 1000;
        let ending = match self.phase {
            Phase::Closed => None,
            Phase::Open => {
                self.heartbeat_due = timeout > 0 && timer.is_past_or_arm(self.spoke + Span(timeout / 2));
                let expected = expected || self.writing;
                // Without heartbeats, silence counts from when an answer became due.
                let was_expected = mem::replace(&mut self.was_expected, expected);
                let silence_counts = self.hears_heartbeats(config) || expected && was_expected;
                if !silence_counts {
                    self.heard = timer.now;
                    if !expected {
                        return;
                    }
                }
                let limit = match timeout {
                    0 if self.blocked => BLOCKED_SILENCE_LIMIT,
                    0 => SILENCE_LIMIT,
                    _ => Span(2 * timeout),
                };
                // Heartbeats come however long our own bytes take. An answer has to wait for them.
                let delay = if self.hears_heartbeats(config) { Span(0) } else { time_to_arrive };
                timer.is_past_or_arm(self.heard + limit + delay).then_some(Hangup::Failed(Cause::NoReply))
            }
            Phase::Leaving | Phase::Dismissed(_) => timer.is_past_or_arm(self.deadline).then_some(Hangup::Done),
            _ => timer.is_past_or_arm(self.deadline).then_some(Hangup::Failed(Cause::ConnectTimedOut)),
        };
        self.ending = self.ending.or(ending);
    }

    /// Says goodbye once all is `quiet`, and otherwise hangs up at `deadline`.
    pub fn wind_down(&mut self, timer: &mut Timer, deadline: Instant, quiet: bool) {
        match self.phase {
            Phase::Closed | Phase::Leaving | Phase::Dismissed(_) => {}
            Phase::Open if quiet && !self.writing => {
                self.enter(Phase::Leaving);
                self.deadline = timer.now + GOODBYE_LIMIT;
            }
            Phase::Open if !timer.is_past_or_arm(deadline) => {}
            _ => self.ending = self.ending.or(Some(Hangup::Abandoned)),
        }
    }

    /// What to report of a link that has ended in this way, if it failed.
    pub fn blame(&self, how: Hangup) -> Option<Cause> {
        match (self.phase, how) {
            (Phase::Dismissed(reason), _) => Some(reason.into()),
            (Phase::Leaving, _) | (_, Hangup::Done | Hangup::Abandoned | Hangup::Closing) => None,
            (Phase::Greeting, Hangup::Failed(Cause::Disconnected | Cause::ConnectTimedOut)) => {
                Some(Reason::NoGreeting.into())
            }
            (_, Hangup::Failed(cause)) => Some(cause),
        }
    }

    fn hears_heartbeats(&self, config: &Config) -> bool {
        config.heartbeat > 0 && !self.takes_turns.get()
    }
}

/// Which broker to try next, and when.
pub(super) struct Dialler {
    pub broker: u16,
    /// Attempts since the broker last answered for an entry.
    pub failures: u16,
    pub retry_at: Instant,
    /// A broker has let this publisher in, so a refused login never discards messages.
    pub admitted: bool,
    random: Random,
}

impl Dialler {
    pub fn new(entropy: u32) -> Self {
        Self { broker: 0, failures: 0, retry_at: Instant::ORIGIN, admitted: false, random: Random::new(entropy) }
    }

    pub fn failed(&mut self, now: Instant, config: &Config) {
        self.retry_at = now + config.reconnect_backoff.after(&mut self.failures, &mut self.random);
        let next = self.broker.wrapping_add(1);
        self.broker = config.broker(next).map_or(0, |_| next);
    }
}
