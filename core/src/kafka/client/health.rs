//! Whether the cluster lets the client in, and what last went wrong.

use crate::common::peer::Peer;
use crate::common::troubles::{Fault, Troubles};
use crate::kafka::context::Context;
use crate::{Cause, Instant};

/// A refusal of the login, the certificate, the producer id or a topic.
#[derive(Clone, Copy)]
pub(crate) struct Refusal {
    pub cause: Cause,
    pub peer: Option<Peer>,
    /// It holds for the whole cluster, as far as is known: no broker has let us in, or it is not about getting in.
    pub is_general: bool,
}

impl Refusal {
    pub fn general(cause: Cause) -> Self {
        Self { cause, peer: None, is_general: true }
    }

    pub fn general_cause(self) -> Option<Cause> {
        self.is_general.then_some(self.cause)
    }
}

#[derive(Default)]
#[repr(C)]
pub(crate) struct Health {
    /// The last attempt to connect has failed.
    pub(super) is_down: bool,
    /// A broker has let us in, so the certificates and credentials were right once.
    pub(super) was_admitted: bool,
    pub(super) troubles: Troubles,
    /// The last refusal, until the next turn passes it on.
    pub refusal: Option<Refusal>,
    /// When logins began to be refused, unless one has succeeded since.
    refused_since: Option<Instant>,
}

impl Health {
    /// The last failure that is about no topic, unless it is known to be over.
    pub fn fault(&self) -> Option<Fault> {
        self.troubles.fault
    }

    /// A link to `peer` is ready for requests.
    pub(super) fn note_ready(&mut self, peer: Peer, now: Instant) {
        self.is_down = false;
        self.refused_since = None;
        self.troubles.note_success(peer, false, now);
    }

    /// A link to `peer` has failed.
    pub(super) fn note_failure(&mut self, cause: Cause, peer: Peer, context: &Context) {
        self.is_down = true;
        if !matches!(cause, Cause::Broker(_)) && cause.is_refusal() {
            let is_general = !self.was_admitted || matches!(cause, Cause::TooSmall { .. });
            // A login that worked before is often being changed on the broker's side. Waits ride that out for a while.
            let since = *self.refused_since.get_or_insert(context.timer.now);
            if is_general || context.timer.is_past(since + context.config.unknown_topic_timeout) {
                self.refusal = Some(Refusal { cause, peer: Some(peer), is_general });
            }
        }
    }
}
