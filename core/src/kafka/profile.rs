//! Whom a producer connects to, and as whom, when that is given at run time.

use core::fmt;

use crate::common::bootstrap::{Bootstrap, MAX_HOST_LEN};
use crate::common::storage::Buffer;
use crate::kafka::sasl::{Account, Login, Mechanism};
use crate::{Error, Size};

/// The brokers, the client id and the credentials that [`Producer::provision`](crate::Producer::provision) gives to a
/// running producer. It only borrows its text, so that can come from flash or from a buffer.
///
/// ```
/// use batchling::{Error, Producer, Profile};
///
/// fn apply(producer: &Producer, brokers: &str, serial_number: &str) -> Result<(), Error> {
///     producer.provision(Profile::new(brokers).client_id(serial_number))
/// }
/// ```
#[derive(Clone)]
#[must_use]
pub struct Profile<'a> {
    bootstrap: &'a str,
    client_id: Option<&'a str>,
    mechanism: Option<Mechanism>,
    account: Account<'a>,
}

impl<'a> Profile<'a> {
    /// The brokers to ask first, as [`Config::new`](crate::Config::new) takes them.
    ///
    /// The profile has no credentials until it is given some. Earlier ones are never sent to these brokers.
    pub fn new(bootstrap: &'a str) -> Self {
        Self { bootstrap, client_id: None, mechanism: None, account: Account::default() }
    }

    /// `client.id`. The default is that of the producer's [`Config`](crate::Config).
    pub fn client_id(self, id: &'a str) -> Self {
        Self { client_id: Some(id), ..self }
    }

    /// Logs in with these credentials, or with this source of tokens.
    #[cfg(feature = "sasl")]
    pub fn sasl(self, sasl: &'a crate::Sasl) -> Self {
        let Login { mechanism, account } = sasl.login();
        Self { mechanism: Some(mechanism.clone()), account, ..self }
    }

    /// Logs in by PLAIN. It needs the feature `sasl`.
    pub fn sasl_plain(self, user: &'a str, password: &'a str) -> Self {
        self.log_in(Mechanism::Plain, user, password)
    }

    fn log_in(self, mechanism: Mechanism, user: &'a str, password: &'a str) -> Self {
        Self { mechanism: Some(mechanism), account: Account::new(user, password), ..self }
    }

    /// Refuses what can never work, so that it does not replace a profile that does. Gives the client id.
    pub(crate) fn check(&self, default_client_id: &'a str, limits: ProfileLimits) -> Result<&'a str, Error> {
        let client_id = self.client_id.unwrap_or(default_client_id);
        let needed = self.parts(client_id).iter().map(|part| part.len()).sum();
        if needed > limits.text {
            return Err(Error::TooSmall { size: Size::Profile, needed });
        }
        self.mechanism.as_ref().map_or(Ok(()), |mechanism| Login { mechanism, account: self.account }.check())?;
        check_names(client_id, Bootstrap::address(self.bootstrap, 0).is_some())?;
        let mut hosts = (0..=u16::MAX).map_while(|index| Bootstrap::address(self.bootstrap, index));
        if limits.name < MAX_HOST_LEN
            && let Some((host, _)) = hosts.find(|(host, _)| host.len() > limits.name)
        {
            return Err(Error::TooSmall { size: Size::Name, needed: host.len() });
        }
        Ok(client_id)
    }

    fn parts(&self, client_id: &'a str) -> [&'a [u8]; 4] {
        [self.bootstrap.as_bytes(), client_id.as_bytes(), self.account.user, self.account.password]
    }
}

#[cfg(feature = "scram")]
impl<'a> Profile<'a> {
    /// Logs in by SCRAM-SHA-256. [`Sasl::scram_sha_256`](crate::Sasl::scram_sha_256) says what `random` must do.
    pub fn sasl_scram_sha_256(self, user: &'a str, password: &'a str, random: fn(&mut [u8]) -> bool) -> Self {
        self.log_in(Mechanism::scram_sha_256(random), user, password)
    }

    /// Logs in by SCRAM-SHA-512.
    pub fn sasl_scram_sha_512(self, user: &'a str, password: &'a str, random: fn(&mut [u8]) -> bool) -> Self {
        self.log_in(Mechanism::scram_sha_512(random), user, password)
    }
}

impl fmt::Debug for Profile<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Profile")
            .field("bootstrap", &self.bootstrap)
            .field("client_id", &self.client_id)
            .field("mechanism", &self.mechanism.as_ref().map(Mechanism::name))
            .finish_non_exhaustive()
    }
}

/// The checks that a `Config` and a [`Profile`] have in common.
#[inline(always)]
pub(crate) fn check_names(client_id: &str, is_bootstrap_valid: bool) -> Result<(), Error> {
    Err(Error::Config(if client_id.len() > 255 {
        "client.id must be at most 255 bytes"
    } else if !is_bootstrap_valid {
        "bootstrap.servers must be host:port, or several with commas between"
    } else {
        return Ok(());
    }))
}

/// The memory's sizes `profile` and `name`.
#[derive(Clone, Copy, Default)]
pub(crate) struct ProfileLimits {
    pub text: usize,
    pub name: usize,
}

/// A copy of a [`Profile`]. A producer has two: callers fill one, and the runner exchanges its own for that.
pub(crate) struct StoredProfile {
    /// The brokers, the client id, the user and the password, end to end.
    text: Buffer,
    ends: [u16; 4],
    mechanism: Option<Mechanism>,
}

impl StoredProfile {
    pub fn blank(text: Buffer) -> Self {
        Self { text, ends: [0; _], mechanism: None }
    }

    pub fn is_blank(&self) -> bool {
        self.ends[0] == 0
    }

    /// Copies a `profile` that has been checked. The mechanism that this held goes to `profile`, whose owner can drop it
    /// outside the lock.
    pub fn store<'a>(&mut self, profile: &mut Profile<'a>, client_id: &'a str) {
        let parts = profile.parts(client_id);
        self.text.fill(0);
        if let Buffer::Heap(text) = &mut self.text {
            text.resize(parts.iter().map(|part| part.len()).sum(), 0);
        }
        let mut start = 0;
        for (part, end) in parts.into_iter().zip(&mut self.ends) {
            self.text.iter_mut().skip(start).zip(part).for_each(|(place, byte)| *place = *byte);
            start += part.len();
            *end = start as u16;
        }
        core::mem::swap(&mut self.mechanism, &mut profile.mechanism);
    }

    /// Overwrites the password and all else. Gives the mechanism, to be dropped outside the lock.
    pub fn erase(&mut self) -> Option<Mechanism> {
        self.text.fill(0);
        self.ends = [0; _];
        self.mechanism.take()
    }

    pub fn bootstrap(&self) -> &str {
        str::from_utf8(self.part(0)).unwrap_or_default()
    }

    pub fn client_id(&self) -> &str {
        str::from_utf8(self.part(1)).unwrap_or_default()
    }

    pub fn login(&self) -> Option<Login<'_>> {
        Some(Login {
            mechanism: self.mechanism.as_ref()?,
            account: Account { user: self.part(2), password: self.part(3) },
        })
    }

    fn part(&self, index: usize) -> &[u8] {
        let start = index.checked_sub(1).map_or(0, |previous| self.ends[previous]);
        self.text.get(start.into()..self.ends[index].into()).unwrap_or_default()
    }
}
