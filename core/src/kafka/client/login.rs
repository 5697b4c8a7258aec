//! Logging in with SASL on each link, and doing so again before the broker ends the session.

use core::mem;

use super::connection::{Connection, Owner, Phase, Request};
use super::session::{Answer, Session, Step};
use crate::common::codec::Writer;
use crate::common::link::Hangup;
use crate::common::time::Span;
use crate::common::troubles::Troubles;
use crate::kafka::context::Context;
use crate::kafka::sasl::scram::{Exchange, SaltedPassword};
use crate::kafka::sasl::{Login, Mechanism, Message, Piece, TokenAnswer, ask_for_token};
use crate::kafka::wire::{self, sasl_authenticate, sasl_handshake};
use crate::{Cause, ErrorCode, SaslFailure};

/// How often a callback that has no token yet is asked again.
const TOKEN_POLL: Span = Span(50);

/// What the logins of all links share.
#[derive(Default)]
pub(super) struct Logins {
    /// A broker has hung up on a first request, as one that wants SASL does. The next link asks whether it does.
    suspects_sasl: bool,
    is_token_refused: bool,
    salted: SaltedPassword,
}

impl Logins {
    /// Renews sessions, and hashes passwords. A renewal needs no timer: a session that has ended can be renewed too,
    /// so it is enough to notice before the link is used.
    pub fn poll(&mut self, links: &mut [Connection], context: &mut Context) {
        let now = context.timer.now;
        for link in links.iter_mut().filter(|link| link.is_ready()) {
            link.session.check_renewal(now);
            link.is_draining |= link.session.is_renewing() && !link.session.renews_in_place;
            if link.session.is_renewing() && link.is_idle() && !link.is_throttled && link.hangup().is_none() {
                link.phase = Phase::LoggingIn;
                link.since = now;
                link.session.step = Step::Handshake;
            }
        }
        self.hash_password(links, context);
    }

    /// Does one slice of the hashing for the links that wait for it. If their salts differ, they go one by one.
    fn hash_password(&mut self, links: &mut [Connection], context: &mut Context) {
        let Some(Login { mechanism: Mechanism::Scram(scram), account }) = context.config.login() else { return };
        let waiting = links.iter_mut().filter(|link| link.session.step == Step::Hashing && link.ending.is_none());
        let next = waiting.fold(None, |next: Option<&mut Connection>, link| {
            // The time that a slow device takes is not the broker's fault.
            link.since = context.timer.now;
            next.filter(|next| next.session.scram.needs(&self.salted)).or(Some(link))
        });
        let Some(link) = next else { return };
        match link.session.scram.work(scram, account, &mut self.salted) {
            Ok(true) => link.session.step = Step::Final,
            Ok(false) => {}
            Err(cause) => link.ending = Some(Hangup::Failed(cause)),
        }
        // Going through the timer lets other tasks run between two slices.
        context.timer.next = context.timer.now;
    }

    /// Writes the login's next request, or a piece of it, if there is one.
    pub fn write(
        &mut self,
        link: &mut Connection,
        troubles: &mut Troubles,
        context: &mut Context,
        out: &mut Writer<'_>,
    ) -> bool {
        if !link.is_idle() || link.ending.is_some() {
            return false;
        }
        let Context { config, timer, .. } = context;
        let (Some(Login { mechanism, account }), false) = (config.login(), link.session.step == Step::Handshake) else {
            let start = link.begin_request(sasl_handshake::API, config, out);
            // With no credentials, the point is to see how this is refused.
            sasl_handshake::write(out, config.login().map_or("NONE", |login| login.mechanism.name()));
            wire::end_request(out, start, 0);
            link.sent(Request::new(sasl_handshake::API, Owner::Client), timer.now);
            return true;
        };

        let api = sasl_authenticate::api(link.session.version.unwrap_or(0));
        let mut pieces = mem::take(&mut link.session.pieces);
        let mut begin = |out: &mut Writer<'_>, len: usize| {
            let start = link.begin_request(api, config, out);
            sasl_authenticate::write_start(out, len);
            wire::end_request(out, start, len);
        };
        let (mut piece, mut token) = (None, None);
        let mut send = |message: Message<'_>| piece = Some(pieces.write(message, out, &mut begin));
        let Session { step, token_due, scram: exchange, .. } = &link.session;
        match (mechanism, step) {
            (Mechanism::Plain, _) => send(&|sink| account.tell_plain(sink)),
            (Mechanism::Bearer(source), _) if token_due.is_none_or(|due| timer.is_past_or_arm(due)) => {
                token = Some(ask_for_token(&**source, mem::take(&mut self.is_token_refused), &mut send));
            }
            (Mechanism::Scram(_), Step::First) => send(&|sink| exchange.tell_first(account, sink)),
            (Mechanism::Scram(_), Step::Final) => send(&|sink| exchange.tell_final(sink)),
            _ => {}
        }
        link.session.pieces = pieces;
        link.session.asked_at = timer.now;
        if let Some(token) = token {
            take_token_answer(link, token, troubles, context);
        }
        let request = match piece {
            None => return false,
            Some(Piece::Changed) => {
                end_link(link, Hangup::Abandoned, context);
                return false;
            }
            Some(Piece::More) => Request::default(),
            Some(Piece::Last) => {
                link.session.scram.listen();
                Request::new(api, Owner::Client)
            }
        };
        link.sent(request, context.timer.now);
        true
    }

    /// Acts on a whole reply to ApiVersions or to a step of the login. Gives whether the link is now ready.
    pub fn advance(&mut self, link: &mut Connection, context: &Context) -> Result<bool, Cause> {
        let mechanism = context.config.login().map(|login| login.mechanism);
        if link.phase == Phase::LoggingIn {
            return self.take_answer(&mut link.session, mechanism, context);
        }
        let logs_in = match mechanism {
            Some(_) if !link.session.is_offered() => return Err(Cause::Sasl(SaslFailure::NotOffered)),
            Some(_) => true,
            None => mem::take(&mut self.suspects_sasl) && link.session.is_offered(),
        };
        if logs_in {
            link.phase = Phase::LoggingIn;
        }
        Ok(!logs_in)
    }

    fn take_answer(
        &mut self,
        session: &mut Session,
        mechanism: Option<&Mechanism>,
        context: &Context,
    ) -> Result<bool, Cause> {
        let Answer { error, offered, has_message, lifetime } = mem::take(&mut session.answer);
        let refuse = |failure| Err(Cause::Sasl(failure));
        match (mechanism, session.step, error) {
            (None, _, Some(ErrorCode::UNSUPPORTED_SASL_MECHANISM)) => return refuse(SaslFailure::Required(offered)),
            (None, ..) => {}
            (_, _, Some(ErrorCode::UNSUPPORTED_SASL_MECHANISM)) => return refuse(SaslFailure::WrongMechanism(offered)),
            (_, Step::Handshake, Some(ErrorCode::ILLEGAL_SASL_STATE)) if !session.is_renewing() => {
                return refuse(SaslFailure::NotOffered);
            }
            // A message in reply to a token is the reason for refusing it.
            (Some(Mechanism::Bearer(_)), ..) if has_message || error == Some(ErrorCode::SASL_AUTHENTICATION_FAILED) => {
                self.is_token_refused = true;
                return refuse(SaslFailure::TokenRefused);
            }
            (_, _, Some(ErrorCode::SASL_AUTHENTICATION_FAILED)) => return refuse(SaslFailure::WrongCredentials),
            (_, _, Some(code)) => return Err(Cause::Broker(code)),
            (Some(mechanism), Step::Handshake, None) => {
                if let Mechanism::Scram(scram) = mechanism {
                    session.scram = Exchange::new(scram)?;
                }
                session.step = Step::First;
                return Ok(false);
            }
            (Some(Mechanism::Scram(scram)), Step::First, None) => {
                session.step = Step::Hashing;
                return session.scram.check_challenge(scram).map(|()| false);
            }
            (Some(Mechanism::Scram(_)), _, None) => session.scram.check_signature()?,
            (Some(_), _, None) => {}
        }
        session.begin(lifetime, context.timer.now);
        Ok(true)
    }

    /// Notes that `link` has failed with `cause`. A client that `was_admitted` before has no reason to suspect SASL.
    pub fn note_failure(&mut self, link: &Connection, cause: Cause, was_admitted: bool) {
        self.suspects_sasl |= cause == Cause::Disconnected && link.is_ready() && !link.is_proven && !was_admitted;
    }
}

fn take_token_answer(link: &mut Connection, answer: TokenAnswer, troubles: &mut Troubles, context: &mut Context) {
    let again = context.timer.after(TOKEN_POLL);
    link.session.token_due = (answer == TokenAnswer::NotReady).then_some(again);
    match answer {
        TokenAnswer::Given => {}
        TokenAnswer::Failed => end_link(link, Hangup::Failed(Cause::Sasl(SaslFailure::TokenFailed)), context),
        TokenAnswer::Invalid => end_link(link, Hangup::Failed(Cause::Sasl(SaslFailure::InvalidToken)), context),
        TokenAnswer::NotReady => {
            context.timer.is_past_or_arm(again);
            troubles.report_pending(Cause::Sasl(SaslFailure::TokenNotReady), link.peer);
        }
    }
}

/// Ends a link from within a write. The link finds that out in the next turn.
fn end_link(link: &mut Connection, how: Hangup, context: &mut Context) {
    link.ending = Some(how);
    context.needs_turn = true;
}
