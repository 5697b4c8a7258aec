//! Who may log in, and for how long.

use super::Cluster;
use std::{collections::BTreeMap, time::Duration};

#[derive(Default)]
pub(crate) struct Accounts {
    /// With none, the brokers serve anyone.
    pub mechanisms: Vec<String>,
    pub passwords: BTreeMap<String, String>,
    pub tokens: Vec<String>,
    pub refuses_all: bool,
    pub session_lifetime: Option<Duration>,
    /// SCRAM's salted passwords, by user, password and length.
    pub salted: BTreeMap<(String, String, usize), Vec<u8>>,
    tamper: Option<Box<dyn FnMut(String) -> String + Send>>,
}

impl Accounts {
    pub fn tamper(&mut self, message: String) -> String {
        match &mut self.tamper {
            Some(change) => change(message),
            None => message,
        }
    }
}

/// SASL. A cluster starts out serving anyone.
///
/// ```
/// # use batchling_testkit::Cluster;
/// # use std::time::Duration;
/// let cluster = Cluster::new(3);
/// cluster.require_sasl(&["SCRAM-SHA-256", "PLAIN"]);
/// cluster.set_password("sensor-7", "its password");
/// cluster.set_session_lifetime(Duration::from_secs(3600));
/// ```
impl Cluster {
    /// Serves only connections that log in with one of these: `PLAIN`, `SCRAM-SHA-256`, `SCRAM-SHA-512` or
    /// `OAUTHBEARER`. Like Kafka, a broker hangs up on any other.
    pub fn require_sasl(&self, mechanisms: &[&str]) {
        self.change(|state| state.accounts.mechanisms = mechanisms.iter().map(|&name| name.into()).collect());
    }

    /// Adds a user for PLAIN and SCRAM, or changes their password. Open sessions go on.
    pub fn set_password(&self, user: &str, password: &str) {
        self.change(|state| state.accounts.passwords.insert(user.into(), password.into()));
    }

    /// Sets the tokens that OAUTHBEARER accepts. Open sessions go on.
    pub fn set_tokens(&self, tokens: &[&str]) {
        self.change(|state| state.accounts.tokens = tokens.iter().map(|&token| token.into()).collect());
    }

    /// Says whether every login is refused, as if its credentials were wrong. Open sessions go on.
    pub fn set_logins_refused(&self, refused: bool) {
        self.change(|state| state.accounts.refuses_all = refused);
    }

    /// Sets `connections.max.reauth.ms`: a broker hangs up on a request that comes later than this after a login.
    pub fn set_session_lifetime(&self, lifetime: Duration) {
        self.change(|state| state.accounts.session_lifetime = Some(lifetime));
    }

    /// Passes each SCRAM message of the brokers through `change`, to play a server that lies.
    pub fn tamper_with_scram(&self, change: impl FnMut(String) -> String + Send + 'static) {
        self.change(|state| state.accounts.tamper = Some(Box::new(change)));
    }
}
