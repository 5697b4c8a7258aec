//! One link's SASL session: how far its login has got, and when it must log in again.

use crate::common::time::Span;
use crate::kafka::sasl::Pieces;
use crate::kafka::sasl::scram::Exchange;
use crate::kafka::wire::ApiVersionRange;
use crate::kafka::wire::{Decoder, sasl_authenticate, sasl_handshake};
use crate::{Cause, ErrorCode, Instant, Mechanisms, SaslFailure};

pub(super) const IS_ENABLED: bool = true;

/// Kafka allows a connection one new login a second, so a session shorter than this gets a new connection.
const SHORTEST_RENEWABLE: Span = Span::seconds(2);
/// However short a session is said to be, it is used for this long, so that a link does more than log in.
const SHORTEST_USE: Span = Span(100);

/// What is being sent, or awaits its reply.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Step {
    #[default]
    Handshake,
    /// The mechanism's first message. Only SCRAM has further steps.
    First,
    Hashing,
    Final,
}

/// What has been read of a reply.
#[derive(Default)]
pub(super) struct Answer {
    pub error: Option<ErrorCode>,
    pub offered: Mechanisms,
    pub has_message: bool,
    pub lifetime: Option<Span>,
}

#[derive(Default)]
pub(super) struct Session {
    offers_handshake: bool,
    /// The version of SaslAuthenticate to use.
    pub version: Option<u8>,
    pub step: Step,
    pub pieces: Pieces,
    pub answer: Answer,
    /// When to ask again for a token that was not ready.
    pub token_due: Option<Instant>,
    /// When the last request was sent. The session began no sooner.
    pub asked_at: Instant,
    renew_at: Option<Instant>,
    pub renews_in_place: bool,
    is_renewing: bool,
    pub scram: Exchange,
}

impl Session {
    /// Whether the broker offers both SASL requests.
    pub fn is_offered(&self) -> bool {
        self.offers_handshake && self.version.is_some()
    }

    /// Whether the session is near its end, so that its link takes no requests until it has logged in again.
    pub fn is_renewing(&self) -> bool {
        self.is_renewing
    }

    pub fn check_renewal(&mut self, now: Instant) {
        self.is_renewing = self.renew_at.is_some_and(|at| at <= now);
    }

    /// The login has succeeded, for `lifetime` or for ever.
    pub fn begin(&mut self, lifetime: Option<Span>, now: Instant) {
        // The last fifth is left for requests that are on their way.
        self.renew_at = lifetime.map(|Span(lifetime)| (self.asked_at + Span(lifetime / 5 * 4)).max(now + SHORTEST_USE));
        self.renews_in_place = lifetime >= Some(SHORTEST_RENEWABLE);
        self.is_renewing = false;
    }

    pub fn take_version_range(&mut self, range: ApiVersionRange) {
        self.offers_handshake |= range.offers(sasl_handshake::API);
        self.version = range.highest(sasl_authenticate::KEY, sasl_authenticate::VERSIONS).or(self.version);
    }

    /// Takes in what has arrived of the reply to the request `key`.
    pub fn receive(&mut self, key: u8, reply: &mut Decoder<'_>) {
        let error = |code| (code != ErrorCode::NONE).then_some(code);
        if key == sasl_handshake::KEY {
            while let Some(event) = sasl_handshake::read(reply) {
                match event {
                    sasl_handshake::Event::Status(code) => self.answer.error = error(code),
                    sasl_handshake::Event::Mechanism(name) => self.answer.offered.add(name),
                }
            }
            return;
        }
        while let Some(event) = sasl_authenticate::read(reply) {
            match event {
                sasl_authenticate::Event::Status(code) => self.answer.error = error(code),
                sasl_authenticate::Event::MessageByte(byte) => {
                    self.answer.has_message = true;
                    self.scram.hear(byte).unwrap_or_else(|cause| reply.fail(cause));
                }
                sasl_authenticate::Event::SessionLifetime { millis } => {
                    // A session that is too long to count is renewed early.
                    self.answer.lifetime = (millis > 0).then_some(Span(millis.min(u32::MAX.into()) as u32));
                }
            }
        }
    }

    /// The cause of a login that has run out of time.
    pub fn timeout_cause(&self) -> Cause {
        self.token_due.map_or(Cause::NoReply, |_| Cause::Sasl(SaslFailure::TokenNotReady))
    }
}
