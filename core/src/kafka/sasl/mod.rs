//! SASL: credentials, and the messages of each mechanism. When they are sent is the client's business.

mod account;
mod bearer;
mod message;
mod pieces;
#[cfg_attr(not(feature = "scram"), path = "no_scram.rs")]
pub(crate) mod scram;

use core::fmt;

use account::Account;
pub use bearer::TokenRequest;
pub(crate) use bearer::{TokenAnswer, TokenSource, ask_for_token};
pub(crate) use message::{Message, Sink};
pub(crate) use pieces::{Piece, Pieces};

use crate::Text;
use crate::common::storage::Ref;

pub(crate) const IS_ENABLED: bool = cfg!(feature = "sasl");

/// Credentials, and the mechanism that proves them. Give them to [`Config::sasl`](crate::Config::sasl).
///
/// SASL encrypts nothing. Without TLS beneath it, anyone on the path can read a PLAIN password or a token.
///
/// ```
/// use batchling::{Config, Sasl};
///
/// let config = Config::new("kafka.example:9093").sasl(Sasl::plain("sensor-7", "its password"));
/// ```
#[derive(Clone)]
#[must_use]
pub struct Sasl(pub(crate) Mechanism);

#[derive(Clone)]
pub(crate) enum Mechanism {
    Plain(Account),
    Scram(scram::Scram),
    Bearer(Ref<TokenSource>),
}

impl Sasl {
    /// PLAIN: sends the password as it is.
    pub fn plain(user: impl Into<Text>, password: impl Into<Text>) -> Self {
        Self(Mechanism::Plain(Account { user: user.into(), password: password.into() }))
    }

    /// OAUTHBEARER. The runner calls `callback` whenever it needs a token, so that must neither block nor panic.
    #[cfg(heap)]
    pub fn oauth_bearer(callback: impl Fn(TokenRequest<'_>) + Send + Sync + 'static) -> Self {
        Self(Mechanism::Bearer(Ref::Heap(alloc::sync::Arc::new(callback))))
    }

    /// As `oauth_bearer`, with no allocator: pass a reference to a function.
    pub fn oauth_bearer_static(callback: &'static (dyn Fn(TokenRequest<'_>) + Send + Sync)) -> Self {
        Self(Mechanism::Bearer(Ref::Static(callback)))
    }

    /// The mechanism's name, as `sasl.mechanism` spells it.
    pub fn mechanism(&self) -> &'static str {
        match &self.0 {
            Mechanism::Plain(_) => "PLAIN",
            Mechanism::Scram(scram) => scram.name(),
            Mechanism::Bearer(_) => "OAUTHBEARER",
        }
    }

    pub(crate) fn is_valid(&self) -> bool {
        match &self.0 {
            Mechanism::Plain(account) => account.is_valid(),
            Mechanism::Scram(scram) => scram.is_valid(),
            Mechanism::Bearer(_) => true,
        }
    }
}

impl fmt::Debug for Sasl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Sasl").field("mechanism", &self.mechanism()).finish_non_exhaustive()
    }
}
