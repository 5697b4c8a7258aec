//! Logging in with SASL on each link, and doing so again before the broker ends the session.

use super::Client;
use super::connection::{Awaited, Phase};
use crate::common::codec::Writer;
use crate::common::link::Hangup;
use crate::common::time::Span;
#[cfg(feature = "scram")]
use crate::kafka::sasl::scram::{Exchange, SaltedPassword};
use crate::kafka::sasl::{Mechanism, Message, Piece, Pieces, TokenAnswer, ask_for_token};
use crate::kafka::wire::api_versions::ApiVersionRange;
use crate::kafka::wire::{self, Decoder, sasl_authenticate, sasl_handshake};
use crate::{Cause, ErrorCode, Instant, Mechanisms, Sasl, SaslFailure};

/// How often a callback that has no token yet is asked again.
const TOKEN_POLL: Span = Span(50);
/// Kafka allows a connection one new login a second, so a session shorter than this gets a new connection.
const SHORTEST_RENEWABLE: Span = Span::seconds(2);
/// However short a session is said to be, it is used for this long, so that a link does more than log in.
const SHORTEST_USE: Span = Span(100);

/// What the links share.
#[derive(Default)]
pub(super) struct Logins {
    /// A broker has hung up on a first request, as one that wants SASL does. The next link asks whether it does.
    suspects_sasl: bool,
    token_refused: bool,
    #[cfg(feature = "scram")]
    salted: SaltedPassword,
}

/// What is being sent, or awaits its reply.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Step {
    #[default]
    Handshake,
    First,
    #[cfg(feature = "scram")]
    Hashing,
    #[cfg(feature = "scram")]
    Final,
}

/// One link's login and session.
#[derive(Default)]
pub(super) struct Login {
    offers_handshake: bool,
    /// The version of SaslAuthenticate to use.
    version: Option<u8>,
    step: Step,
    pieces: Pieces,
    answer: Answer,
    /// When to ask again for a token that was not ready.
    token_due: Option<Instant>,
    /// When the last request was sent. The session began no sooner.
    asked_at: Instant,
    renew_at: Option<Instant>,
    renews_in_place: bool,
    pub is_due: bool,
    #[cfg(feature = "scram")]
    scram: Exchange,
}

/// The reply so far.
#[derive(Default)]
struct Answer {
    error: Option<ErrorCode>,
    offered: Mechanisms,
    has_message: bool,
    lifetime: Option<Span>,
}

impl Login {
    pub fn take_version_range(&mut self, range: ApiVersionRange) {
        self.offers_handshake |= range.offers(sasl_handshake::API);
        self.version = range.highest(sasl_authenticate::KEY, sasl_authenticate::VERSIONS).or(self.version);
    }

    /// Takes in what has arrived of the reply to the request `key`.
    pub fn receive(&mut self, key: u8, reply: &mut Decoder<'_>) -> Result<(), Cause> {
        let error = |code| (code != ErrorCode::NONE).then_some(code);
        if key == sasl_handshake::KEY {
            while let Some(event) = sasl_handshake::read(reply) {
                match event {
                    sasl_handshake::Event::Status(code) => self.answer.error = error(code),
                    sasl_handshake::Event::Mechanism(name) => self.answer.offered.add(name),
                }
            }
            return Ok(());
        }
        while let Some(event) = sasl_authenticate::read(reply) {
            match event {
                sasl_authenticate::Event::Status(code) => self.answer.error = error(code),
                sasl_authenticate::Event::MessageByte(_byte) => {
                    self.answer.has_message = true;
                    #[cfg(feature = "scram")]
                    self.scram.hear(_byte)?;
                }
                sasl_authenticate::Event::SessionLifetime { millis } => {
                    // One that is too long to count is renewed early.
                    self.answer.lifetime = (millis > 0).then_some(Span(millis.min(u32::MAX.into()) as u32));
                }
            }
        }
        Ok(())
    }

    /// The cause of a login that has run out of time.
    pub fn timed_out(&self) -> Cause {
        self.token_due.map_or(Cause::NoReply, |_| Cause::Sasl(SaslFailure::TokenNotReady))
    }
}

impl Client {
    /// Starts the login of a link whose broker has listed its API versions, and gives whether there is one.
    pub(super) fn begin_login(&mut self, link: usize) -> Result<bool, Cause> {
        let connection = &mut self.links[link];
        let is_offered = connection.login.offers_handshake && connection.login.version.is_some();
        let begins = match self.config.sasl {
            Some(_) if !is_offered => return Err(Cause::Sasl(SaslFailure::NotOffered)),
            Some(_) => true,
            None => core::mem::take(&mut self.logins.suspects_sasl) && is_offered,
        };
        if begins {
            connection.phase = Phase::LoggingIn;
        }
        Ok(begins)
    }

    /// Notes a link that has failed.
    pub(super) fn suspect_sasl(&mut self, link: usize, cause: Cause) {
        let link = &self.links[link];
        self.logins.suspects_sasl |=
            cause == Cause::Disconnected && link.phase == Phase::Ready && !link.proven && !self.admitted;
    }

    /// Renews sessions and hashes passwords. No timer is set for a renewal: a session that has ended can be renewed
    /// too, so it is enough to notice before the link is used.
    pub(super) fn poll_logins(&mut self) {
        let now = self.timer.now;
        for link in self.links.iter_mut().filter(|link| link.phase == Phase::Ready) {
            link.login.is_due = link.login.renew_at.is_some_and(|at| at <= now);
            link.draining |= link.login.is_due && !link.login.renews_in_place;
            if link.login.is_due && link.is_idle() && !link.throttled && link.hangup().is_none() {
                (link.phase, link.since, link.login.step) = (Phase::LoggingIn, now, Step::Handshake);
            }
        }
        #[cfg(feature = "scram")]
        self.hash_password();
    }

    /// Writes the login's next request, or a piece of it, if there is one.
    pub(super) fn write_login(&mut self, link: usize, out: &mut Writer<'_>) -> bool {
        let connection = &self.links[link];
        if !connection.is_idle() || connection.ending.is_some() {
            return false;
        }
        let config = self.config.clone();
        let (Some(Sasl(mechanism)), false) = (&config.sasl, connection.login.step == Step::Handshake) else {
            let start = self.begin_request(link, sasl_handshake::API, out);
            // With no credentials, the point is to see how this is refused.
            sasl_handshake::write(out, config.sasl.as_ref().map_or("NONE", Sasl::mechanism));
            wire::end_request(out, start, 0);
            self.sent(link, Awaited::new(sasl_handshake::API));
            return true;
        };
        let api = sasl_authenticate::api(connection.login.version.unwrap_or(0));
        let correlation = connection.correlation.into();
        let Login { pieces, token_due, .. } = &mut self.links[link].login;
        let mut begin = |out: &mut Writer<'_>, len: usize| {
            let start = wire::begin_request(out, api, correlation, config.client_id.as_str());
            sasl_authenticate::write_start(out, len);
            wire::end_request(out, start, len);
        };
        let (mut pieces, mut piece) = (core::mem::take(pieces), None);
        let mut send = |message: Message<'_>| piece = Some(pieces.write(message, out, &mut begin));
        match mechanism {
            Mechanism::Plain(account) => send(&|sink| account.tell_plain(sink)),
            Mechanism::Bearer(source) if token_due.is_none_or(|due| self.timer.is_past_or_arm(due)) => {
                let answer = ask_for_token(&**source, core::mem::take(&mut self.logins.token_refused), &mut send);
                self.take_token_answer(link, answer);
            }
            Mechanism::Bearer(_) => {}
            #[cfg(feature = "scram")]
            Mechanism::Scram(scram) => match &self.links[link].login {
                Login { step: Step::First, scram: exchange, .. } => send(&|sink| exchange.tell_first(scram, sink)),
                Login { step: Step::Final, scram: exchange, .. } => send(&|sink| exchange.tell_final(sink)),
                _ => {}
            },
        }
        let login = &mut self.links[link].login;
        (login.pieces, login.asked_at) = (pieces, self.timer.now);
        match piece {
            None => return false,
            Some(Piece::Changed) => {
                self.end_link(link, Hangup::Abandoned);
                return false;
            }
            Some(Piece::More) => self.sent(link, Awaited::default()),
            Some(Piece::Last) => {
                #[cfg(feature = "scram")]
                login.scram.listen();
                self.sent(link, Awaited::new(api));
            }
        }
        true
    }

    /// Acts on a whole reply.
    pub(super) fn continue_login(&mut self, link: usize) -> Result<(), Cause> {
        let login = &mut self.links[link].login;
        let Answer { error, offered, has_message, lifetime } = core::mem::take(&mut login.answer);
        let refuse = |failure| Err(Cause::Sasl(failure));
        match (self.config.sasl.as_ref().map(|sasl| &sasl.0), login.step, error) {
            (None, _, Some(ErrorCode::UNSUPPORTED_SASL_MECHANISM)) => return refuse(SaslFailure::Required(offered)),
            (None, ..) => {}
            (_, _, Some(ErrorCode::UNSUPPORTED_SASL_MECHANISM)) => return refuse(SaslFailure::WrongMechanism(offered)),
            (_, Step::Handshake, Some(ErrorCode::ILLEGAL_SASL_STATE)) if !login.is_due => {
                return refuse(SaslFailure::NotOffered);
            }
            // The message is the reason for refusing.
            (Some(Mechanism::Bearer(_)), ..) if has_message || error == Some(ErrorCode::SASL_AUTHENTICATION_FAILED) => {
                self.logins.token_refused = true;
                return refuse(SaslFailure::TokenRefused);
            }
            (_, _, Some(ErrorCode::SASL_AUTHENTICATION_FAILED)) => return refuse(SaslFailure::WrongCredentials),
            (_, _, Some(code)) => return Err(Cause::Broker(code)),
            (Some(_mechanism), Step::Handshake, None) => {
                #[cfg(feature = "scram")]
                if let Mechanism::Scram(scram) = _mechanism {
                    login.scram = Exchange::new(scram)?;
                }
                login.step = Step::First;
                return Ok(());
            }
            #[cfg(feature = "scram")]
            (Some(Mechanism::Scram(scram)), Step::First, None) => {
                login.step = Step::Hashing;
                return login.scram.check_challenge(scram);
            }
            #[cfg(feature = "scram")]
            (Some(Mechanism::Scram(_)), _, None) => login.scram.check_signature()?,
            (Some(_), _, None) => {}
        }
        // The last fifth is left for requests that are on their way.
        let renew_at = |Span(lifetime)| (login.asked_at + Span(lifetime / 5 * 4)).max(self.timer.now + SHORTEST_USE);
        (login.renew_at, login.is_due) = (lifetime.map(renew_at), false);
        login.renews_in_place = lifetime >= Some(SHORTEST_RENEWABLE);
        self.make_ready(link);
        Ok(())
    }

    fn take_token_answer(&mut self, link: usize, answer: TokenAnswer) {
        let (peer, again) = (self.links[link].peer, self.timer.now + TOKEN_POLL);
        self.links[link].login.token_due = (answer == TokenAnswer::NotReady).then_some(again);
        match answer {
            TokenAnswer::Given => {}
            TokenAnswer::Failed => self.end_link(link, Hangup::Failed(Cause::Sasl(SaslFailure::TokenFailed))),
            TokenAnswer::Invalid => self.end_link(link, Hangup::Failed(Cause::Sasl(SaslFailure::InvalidToken))),
            TokenAnswer::NotReady => {
                self.timer.is_past_or_arm(again);
                self.troubles.report_pending(Cause::Sasl(SaslFailure::TokenNotReady), peer);
            }
        }
    }

    /// Does one slice for the links that wait for a salted password. If their salts differ, they go one by one.
    #[cfg(feature = "scram")]
    fn hash_password(&mut self) {
        let Some(Sasl(Mechanism::Scram(scram))) = &self.config.sasl else { return };
        let (now, salted) = (self.timer.now, &mut self.logins.salted);
        let waiting = self.links.iter_mut().filter(|link| link.login.step == Step::Hashing && link.ending.is_none());
        // The time that a slow device takes is not the broker's fault.
        let next = waiting.fold(None, |next: Option<&mut super::Connection>, link| {
            link.since = now;
            next.filter(|next| next.login.scram.needs(salted)).or(Some(link))
        });
        let Some(link) = next else { return };
        match link.login.scram.work(scram, salted) {
            Ok(true) => link.login.step = Step::Final,
            Ok(false) => {}
            Err(cause) => link.ending = Some(Hangup::Failed(cause)),
        }
        self.timer.next = now;
    }

    /// Ends a link from within a write, which takes another turn.
    fn end_link(&mut self, link: usize, how: Hangup) {
        self.links[link].ending = Some(how);
        self.timer.next = self.timer.now;
    }
}
