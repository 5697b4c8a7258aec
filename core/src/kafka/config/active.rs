//! The settings that a runner goes by.

use core::ops::Deref;

use super::Config;
use crate::common::bootstrap::Bootstrap;
use crate::common::gated::Gated;
use crate::common::linked::HAS_PROVISIONING;
use crate::common::storage::Ref;
use crate::kafka::profile::StoredProfile;
use crate::kafka::sasl::{Login, Sasl};

/// A [`Config`], whose brokers, client id and credentials give way to those of a profile once there is one.
pub(crate) struct ActiveConfig {
    config: Ref<Config>,
    pub profile: Gated<Option<StoredProfile>, { HAS_PROVISIONING as usize }>,
}

impl ActiveConfig {
    pub fn new(config: Ref<Config>) -> Self {
        Self { config, profile: Gated::default() }
    }

    #[inline(always)]
    fn provisioned(&self) -> Option<&StoredProfile> {
        self.profile.as_ref().filter(|profile| !profile.is_blank())
    }

    /// Whether there is no broker to ask yet.
    #[inline(always)]
    pub fn is_unprovisioned(&self) -> bool {
        self.provisioned().is_none() && self.config.awaits_profile()
    }

    /// The bootstrap address at `index`, or `None` past the last.
    #[inline(always)]
    pub fn bootstrap_address(&self, index: u16) -> Option<(&str, u16)> {
        match self.provisioned() {
            Some(profile) => Bootstrap::address(profile.bootstrap(), index),
            None => self.config.bootstrap.get(index),
        }
    }

    #[inline(always)]
    pub fn active_client_id(&self) -> &str {
        self.provisioned().map_or(self.config.first_client_id(), StoredProfile::client_id)
    }

    #[inline(always)]
    pub fn login(&self) -> Option<Login<'_>> {
        self.provisioned().map_or(self.config.sasl.as_ref().map(Sasl::login), StoredProfile::login)
    }
}

impl Deref for ActiveConfig {
    type Target = Config;

    #[inline(always)]
    fn deref(&self) -> &Config {
        &self.config
    }
}
