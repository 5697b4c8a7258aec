//! Why logging in failed. The broker's own words are never kept: they can quote a token.

use core::fmt;

/// Why logging in failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum SaslFailure {
    /// The broker refused the user name and password.
    #[error("authentication failed; check the user name and password")]
    WrongCredentials,
    /// The broker refused the token.
    #[error("authentication failed; check the token's expiry, audience and scope")]
    TokenRefused,
    /// The port takes only these other mechanisms.
    #[error("this SASL mechanism is not enabled; the port offers {0}")]
    WrongMechanism(Mechanisms),
    /// No credentials were given, but the port wants one of these mechanisms.
    #[error("the port needs SASL; give credentials for {0}")]
    Required(Mechanisms),
    /// Credentials were given, but the port takes none.
    #[error("the port does not use SASL; use one that does, or give no credentials")]
    NotOffered,
    /// In SCRAM, the peer did not prove that it knows the password.
    #[error("the peer's SCRAM proof is wrong; it may not be the broker")]
    Impostor,
    /// In SCRAM, the peer asked for too little hashing to guard the password, or for too much.
    #[error("the peer asks for under 4096 or over 65536 SCRAM iterations; store the password with another count")]
    Iterations,
    /// The source of randomness failed.
    #[error("there are no random bytes for a SCRAM nonce")]
    NoRandomness,
    /// The token callback has no token yet.
    #[error("the token callback has no token yet")]
    TokenNotReady,
    /// The token callback failed.
    #[error("the token callback failed")]
    TokenFailed,
    /// The token callback gave something that cannot be sent.
    #[error("a token must be one word of printable ASCII, and an extension's name only letters")]
    InvalidToken,
}

impl SaslFailure {
    /// Whether someone has to change a setting.
    pub(crate) fn denies_entry(self) -> bool {
        !matches!(self, Self::NoRandomness | Self::TokenNotReady | Self::TokenFailed)
    }
}

/// The SASL mechanisms that a port offers.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Mechanisms(u8);

const NAMES: [&str; 6] = ["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER", "GSSAPI", "AWS_MSK_IAM"];

impl Mechanisms {
    pub(crate) fn add(&mut self, name: &[u8]) {
        self.0 |= NAMES.iter().position(|known| known.as_bytes() == name).map_or(0, |index| 1 << index);
    }

    /// Their names, as far as they are well known.
    pub fn names(self) -> impl Iterator<Item = &'static str> {
        NAMES.into_iter().enumerate().filter(move |(index, _)| self.0 & 1 << index != 0).map(|(_, name)| name)
    }
}

impl fmt::Display for Mechanisms {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut names = self.names();
        f.write_str(names.next().unwrap_or("a mechanism that batchling lacks"))?;
        names.try_for_each(|name| write!(f, " or {name}"))
    }
}

impl fmt::Debug for Mechanisms {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.names()).finish()
    }
}
