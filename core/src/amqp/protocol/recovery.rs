//! Connection recovery: why the last connection failed, and where and when to connect next.

use core::mem;

use super::context::Context;
use super::refused::GRACE;
use crate::amqp::{Config, Reason};
use crate::common::backoff::Random;
use crate::common::logging::emit;
use crate::common::reconnect::Reconnect;
use crate::common::time::Timer;
use crate::common::troubles::Troubles;
use crate::{Cause, Instant, Trouble};

/// A refusal of the connection that has ended the callers' waits.
pub(super) struct LastingRefusal {
    pub trouble: Trouble,
    /// The flush generation in which it last came.
    pub generation: u32,
}

/// What a refused connection means for the entries that wait.
pub(super) enum LoginVerdict<'a> {
    /// They all fail.
    Discard(Cause),
    /// They are kept, and the waits for them end with `Error::Kept`.
    EndWaits(&'a Trouble),
}

pub(super) struct Recovery {
    reconnect: Reconnect,
    random: Random,
    /// This turn has found that a connection is needed, and that the back-off is over.
    may_connect: bool,
    /// An attempt to connect has begun, and has neither succeeded nor failed.
    is_connecting: bool,
    /// A broker has accepted a login, so the settings were right once.
    has_logged_in: bool,
    troubles: Troubles,
    /// The place in the list of the address that the fault in `troubles` is about.
    faulty_address: u16,
    /// A refusal of the connection that has yet to be judged.
    new_refusal: Option<Cause>,
    /// When connections began to be refused, unless the broker has answered for an entry since.
    refused_since: Option<Instant>,
    lasting_refusal: Option<LastingRefusal>,
}

impl Recovery {
    pub fn new(entropy: u32) -> Self {
        Self {
            reconnect: Reconnect::AT_ONCE,
            random: Random::new(entropy),
            may_connect: false,
            is_connecting: false,
            has_logged_in: false,
            troubles: Troubles::default(),
            faulty_address: 0,
            new_refusal: None,
            refused_since: None,
            lasting_refusal: None,
        }
    }

    pub fn begin_turn(&mut self, now: Instant) {
        self.troubles.begin_turn(now);
    }

    /// Decides whether a closed link may connect in this turn.
    pub fn plan(&mut self, is_needed: bool, timer: &mut Timer) {
        self.may_connect = is_needed && timer.is_past_or_arm(self.reconnect.retry_at);
    }

    /// Gives the place in the list of the address to connect to, if this turn allows an attempt.
    pub fn begin_attempt(&mut self) -> Option<u16> {
        let begins = mem::take(&mut self.may_connect);
        self.is_connecting |= begins;
        begins.then_some(self.reconnect.address)
    }

    pub fn end_backoff(&mut self) {
        self.reconnect.reset();
    }

    /// The broker has accepted the login, and opened the virtual host.
    pub fn connected(&mut self, context: &Context) {
        self.has_logged_in = true;
        self.is_connecting = false;
        self.lasting_refusal = None;
        self.end_fault(context);
    }

    /// The broker has answered for an entry. Only that resets the back-off, since a broker may accept every login and
    /// then close the connection.
    pub fn note_answer(&mut self) {
        self.reconnect.failures = 0;
        self.refused_since = None;
    }

    /// Backs off after a `failure`. Losing an idle connection is routine, so only one that `was_needed` is reported.
    pub fn connection_ended(&mut self, context: &Context, failure: Option<Cause>, was_needed: bool) {
        // The next turn decides whether to connect again.
        self.may_connect = false;
        let Some(cause) = failure else { return };
        self.is_connecting = false;
        if was_needed {
            self.report_fault(context, cause);
            self.new_refusal = cause.is_refusal().then_some(cause);
        } else {
            self.end_fault(context);
        }
        let config = &context.shared.config;
        self.reconnect.back_off(&config.reconnect_backoff, &context.timer, &mut self.random);
        self.reconnect.skip_address(self.reconnect.address, |next| config.brokers.get(next).is_some());
    }

    /// Judges a refusal of the connection that has come since the last turn. Gives `None` if there is nothing to do.
    pub fn judge_login_refusal(&mut self, context: &Context) -> Option<LoginVerdict<'_>> {
        let cause = self.new_refusal.take()?;
        let (config, now) = (&context.shared.config, context.timer.now);
        // A login that worked before is often being changed on the broker's side.
        let may_pass = self.has_logged_in || matches!(cause, Cause::Amqp(reason) if reason.may_pass());
        if may_pass && now < *self.refused_since.get_or_insert(now) + GRACE {
            return None;
        }
        // One start with a wrong password must not wipe out what a spool holds.
        if config.discard_refused && !self.has_logged_in && !context.shared.has_spool() {
            return Some(LoginVerdict::Discard(cause));
        }
        let trouble = describe(cause, config, self.faulty_address);
        let refusal = self.lasting_refusal.insert(LastingRefusal { trouble, generation: context.control.generation });
        Some(LoginVerdict::EndWaits(&refusal.trouble))
    }

    pub fn lasting_refusal(&self) -> Option<&LastingRefusal> {
        self.lasting_refusal.as_ref()
    }

    /// Whether a connection has failed or is blocked, with no sign yet that this is over.
    pub fn has_fault(&self) -> bool {
        self.troubles.standing().is_some()
    }

    pub fn report_fault(&mut self, context: &Context, cause: Cause) {
        self.faulty_address = self.reconnect.address;
        self.troubles.report(cause, None, false, context.timer.now);
        if self.troubles.fault_log.should_log(cause, self.faulty_address) {
            emit!(warn, "{}", describe(cause, &context.shared.config, self.faulty_address));
        }
    }

    pub fn end_fault(&mut self, context: &Context) {
        self.troubles.end_at(context.timer.now, context.timer.now);
    }

    /// Gives what keeps messages from being delivered, and when that is no longer worth reporting. The trouble
    /// `of_destination` yields to a fault of the connection, unless the fault seems to be over.
    pub fn end_turn(&mut self, config: &Config, of_destination: Option<Trouble>) -> (Option<Trouble>, Instant) {
        self.troubles.end_turn();
        let (cause, address, until) = match self.troubles.fault {
            _ if of_destination.is_some() && !self.has_fault() => return (of_destination, Instant::NEVER),
            Some(fault) => (fault.cause, self.faulty_address, fault.until),
            None if self.is_connecting => (Reason::StillConnecting.into(), self.reconnect.address, Instant::NEVER),
            None => return (None, Instant::NEVER),
        };
        (Some(describe(cause, config, address)), until)
    }
}

/// A trouble that names the broker at this place in the list of addresses.
fn describe(cause: Cause, config: &Config, address: u16) -> Trouble {
    let (host, port) = config.broker(address).unwrap_or_default();
    let mut trouble = Trouble::new(cause);
    trouble.set_address(host, port, false);
    trouble
}
