//! One connection: its handshake, its two channels and its close.

use core::mem;

use super::heartbeat::{Expectation, Heartbeat};
use crate::amqp::wire::{Channel, Explanation, FRAME_MAX, FRAME_MIN, Replies, methods};
use crate::amqp::{Config, Reason};
use crate::common::codec::Writer;
use crate::common::link::Hangup;
use crate::common::time::{Span, Timer};
use crate::{Cause, Instant};

/// How long the exchange of close and close-ok may take.
const CLOSE_TIMEOUT: Span = Span::seconds(1);

/// AMQP's reply code for something that the broker forbids.
const NOT_ALLOWED: u16 = 530;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Phase {
    #[default]
    Closed,
    /// The socket is being opened.
    Connecting,
    /// It begins with the protocol header.
    AwaitingStart,
    /// It begins with start-ok, which holds the login.
    AwaitingTune,
    /// It begins with tune-ok and open.
    AwaitingOpenOk,
    Open,
    /// It begins with close.
    AwaitingCloseOk,
    /// It begins with close-ok.
    ClosedByBroker(Reason),
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum ChannelState {
    #[default]
    Closed,
    Opening,
    Open,
    /// The broker awaits the close-ok.
    ClosedByBroker,
}

/// All that lasts as long as one socket.
#[derive(Default)]
pub(super) struct Connection {
    pub phase: Phase,
    /// The method that begins the phase has yet to be written.
    owes_method: bool,
    /// When the handshake or the close must be over.
    deadline: Instant,
    pub heartbeat: Heartbeat,
    pub is_writing: bool,
    /// The broker has stopped reading publishes, because of a resource alarm.
    pub is_blocked: bool,
    /// The application has asked to suspend or to close.
    pub is_winding_down: bool,
    pub frame_max: u32,
    channel_max: u8,
    channels: [ChannelState; 2],
    pub replies: Replies,
    /// Why the broker is returning a message, until the header with that message's number has come.
    pub return_reason: Option<Reason>,
    /// Set once the socket should be closed.
    pub hangup: Option<Hangup>,
}

impl Connection {
    pub fn connecting(deadline: Instant) -> Self {
        Self { phase: Phase::Connecting, deadline, ..Self::default() }
    }

    pub fn enter(&mut self, phase: Phase) {
        self.phase = phase;
        self.owes_method = true;
    }

    /// Moves the handshake on. Fails if the broker has sent its method at the wrong time.
    pub fn proceed(&mut self, from: Phase, to: Phase) -> Result<(), Cause> {
        if self.phase != from || self.owes_method {
            return Err(Cause::Malformed);
        }
        self.enter(to);
        Ok(())
    }

    /// Chooses limits within the broker's. An offer of zero means no limit, but RabbitMQ refuses zero as the answer.
    pub fn tune(&mut self, channel_max: u16, frame_max: u32) -> Result<(), Cause> {
        self.channel_max = if channel_max == 1 { 1 } else { 2 };
        self.frame_max = match frame_max {
            FRAME_MIN..=FRAME_MAX => frame_max,
            1..FRAME_MIN => return Err(Cause::Malformed),
            _ => FRAME_MAX,
        };
        self.proceed(Phase::AwaitingTune, Phase::AwaitingOpenOk)
    }

    pub fn closed_by_broker(&mut self, explanation: &Explanation<'_>, now: Instant) {
        // A limit on connections is temporary, but has the same reply code as a refused virtual host.
        let is_limit = explanation.text.windows(16).any(|words| words == b"connection limit");
        self.enter(Phase::ClosedByBroker(match (self.phase, explanation.reason) {
            (Phase::AwaitingTune, Reason::AccessRefused) => Reason::LoginRefused,
            (Phase::AwaitingOpenOk, Reason::Other(NOT_ALLOWED)) if !is_limit => Reason::VirtualHostRefused,
            (_, reason) => reason,
        }));
        self.deadline = now + CLOSE_TIMEOUT;
    }

    pub fn channel(&mut self, channel: Channel) -> &mut ChannelState {
        &mut self.channels[channel as usize - 1]
    }

    /// Whether another entry may begin to be written.
    pub fn takes_entries(&self) -> bool {
        self.phase == Phase::Open && !self.is_blocked && !self.is_winding_down
    }

    /// Whether the broker owes a method of the connection or of a channel. Confirms do not count.
    pub fn awaits_reply(&self) -> bool {
        match self.phase {
            Phase::Open => self.is_blocked || self.channels.contains(&ChannelState::Opening),
            Phase::ClosedByBroker(_) => false,
            _ => !self.owes_method,
        }
    }

    /// Writes the method that begins the phase, or a heartbeat, if one is due.
    pub fn write_method_or_heartbeat(&mut self, out: &mut Writer<'_>, config: &Config) {
        match (self.phase, mem::take(&mut self.owes_method)) {
            (Phase::AwaitingStart, true) => methods::protocol_header(out),
            (Phase::AwaitingTune, true) => methods::start_ok(out, config),
            (Phase::AwaitingOpenOk, true) => methods::tune_ok_and_open(out, config, self.channel_max, self.frame_max),
            (Phase::AwaitingCloseOk, true) => methods::close(out),
            (Phase::ClosedByBroker(_), true) => methods::close_ok(out),
            (Phase::Open, _) if self.heartbeat.is_due() => methods::heartbeat(out),
            _ => {}
        }
    }

    /// Gives whether `channel` is open. If it is closed, this writes the methods that open it.
    pub fn open_channel(&mut self, out: &mut Writer<'_>, channel: Channel) -> bool {
        let state = self.channel(channel);
        if *state == ChannelState::Closed {
            methods::open_channel(out, channel);
            *state = ChannelState::Opening;
        }
        *state == ChannelState::Open
    }

    /// Writes the close-ok for `channel` if the broker awaits one, and gives whether it did.
    pub fn write_channel_close_ok(&mut self, out: &mut Writer<'_>, channel: Channel) -> bool {
        let state = self.channel(channel);
        let is_awaited = *state == ChannelState::ClosedByBroker;
        if is_awaited {
            methods::channel_close_ok(out, channel);
            *state = ChannelState::Closed;
        }
        is_awaited
    }

    pub fn written(&mut self, now: Instant) {
        self.is_writing = false;
        self.heartbeat.note_write(now);
        if matches!(self.phase, Phase::ClosedByBroker(_)) && !self.owes_method {
            self.hangup = Some(Hangup::Done);
        }
    }

    /// Hangs up if the broker is late. What has been written may take `time_to_arrive` to reach the broker.
    pub fn check_deadlines(&mut self, timer: &mut Timer, config: &Config, expects_answer: bool, time_to_arrive: Span) {
        let (is_late, how) = match self.phase {
            Phase::Closed => return,
            Phase::Open => {
                let is_answer_due = expects_answer || self.awaits_reply() || self.is_writing;
                let expectation = Expectation { is_answer_due, is_blocked: self.is_blocked, time_to_arrive };
                (self.heartbeat.check(timer, config.heartbeat, &expectation), Hangup::Failed(Cause::NoReply))
            }
            Phase::AwaitingCloseOk | Phase::ClosedByBroker(_) => (timer.is_past_or_arm(self.deadline), Hangup::Done),
            _ => (timer.is_past_or_arm(self.deadline), Hangup::Failed(Cause::ConnectTimedOut)),
        };
        if is_late {
            self.hangup.get_or_insert(how);
        }
    }

    /// Closes the connection in good order once it `is_idle`, and otherwise hangs up at `deadline`.
    pub fn wind_down(&mut self, timer: &mut Timer, deadline: Instant, is_idle: bool) {
        match self.phase {
            Phase::Closed | Phase::AwaitingCloseOk | Phase::ClosedByBroker(_) => {}
            Phase::Open if is_idle && !self.is_writing => {
                self.enter(Phase::AwaitingCloseOk);
                self.deadline = timer.after(CLOSE_TIMEOUT);
            }
            Phase::Open if !timer.is_past_or_arm(deadline) => {}
            _ => _ = self.hangup.get_or_insert(Hangup::Abandoned),
        }
    }

    /// Why the connection has failed, given `how` its socket ended. Gives `None` if we ended it ourselves.
    pub fn failure(&self, how: Hangup) -> Option<Cause> {
        match (self.phase, how) {
            (Phase::ClosedByBroker(reason), _) => Some(reason.into()),
            (Phase::AwaitingCloseOk, _) | (_, Hangup::Done | Hangup::Abandoned | Hangup::Closing) => None,
            (Phase::AwaitingStart, Hangup::Failed(Cause::Disconnected | Cause::ConnectTimedOut)) => {
                Some(Reason::NoGreeting.into())
            }
            (_, Hangup::Failed(cause)) => Some(cause),
        }
    }
}
