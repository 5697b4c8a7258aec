//! SASL: credentials, and the messages of each mechanism. When they are sent is the client's business.

mod account;
mod bearer;
mod message;
mod pieces;
#[cfg_attr(not(feature = "scram"), path = "no_scram.rs")]
pub(crate) mod scram;

use core::fmt;

pub(crate) use account::Account;
pub use bearer::TokenRequest;
pub(crate) use bearer::{TokenAnswer, TokenSource, ask_for_token};
pub(crate) use message::{Message, Sink};
pub(crate) use pieces::{Piece, Pieces};

use crate::common::storage::Ref;
use crate::{Error, Text};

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
pub struct Sasl {
    mechanism: Mechanism,
    user: Text,
    password: Text,
}

#[derive(Clone)]
pub(crate) enum Mechanism {
    Plain,
    Scram(scram::Scram),
    Bearer(Ref<TokenSource>),
}

impl Mechanism {
    pub fn name(&self) -> &'static str {
        match self {
            Self::Plain => "PLAIN",
            Self::Scram(scram) => scram.name(),
            Self::Bearer(_) => "OAUTHBEARER",
        }
    }
}

/// Credentials, wherever they are kept.
#[derive(Clone, Copy)]
pub(crate) struct Login<'a> {
    pub mechanism: &'a Mechanism,
    pub account: Account<'a>,
}

impl Login<'_> {
    #[inline(always)]
    pub fn check(&self) -> Result<(), Error> {
        Err(Error::Config(if !IS_ENABLED {
            "credentials need the feature sasl"
        } else if !matches!(self.mechanism, Mechanism::Bearer(_)) && !self.account.is_valid() {
            "a SASL user name and password must not be empty or hold a zero byte"
        } else {
            return Ok(());
        }))
    }
}

impl Sasl {
    /// PLAIN: sends the password as it is.
    pub fn plain(user: impl Into<Text>, password: impl Into<Text>) -> Self {
        Self::new(Mechanism::Plain, user, password)
    }

    /// OAUTHBEARER. The runner calls `callback` whenever it needs a token, so that must neither block nor panic.
    #[cfg(heap)]
    pub fn oauth_bearer(callback: impl Fn(TokenRequest<'_>) + Send + Sync + 'static) -> Self {
        Self::new(Mechanism::Bearer(Ref::Heap(alloc::sync::Arc::new(callback))), "", "")
    }

    /// As `oauth_bearer`, with no allocator: pass a reference to a function.
    pub fn oauth_bearer_static(callback: &'static (dyn Fn(TokenRequest<'_>) + Send + Sync)) -> Self {
        Self::new(Mechanism::Bearer(Ref::Static(callback)), "", "")
    }

    /// The mechanism's name, as `sasl.mechanism` spells it.
    pub fn mechanism(&self) -> &'static str {
        self.mechanism.name()
    }

    fn new(mechanism: Mechanism, user: impl Into<Text>, password: impl Into<Text>) -> Self {
        Self { mechanism, user: user.into(), password: password.into() }
    }

    pub(crate) fn login(&self) -> Login<'_> {
        Login { mechanism: &self.mechanism, account: Account::new(self.user.as_str(), self.password.as_str()) }
    }
}

impl fmt::Debug for Sasl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Sasl").field("mechanism", &self.mechanism()).finish_non_exhaustive()
    }
}
