//! The settings that every client has on a host.

use std::time::Duration;

use crate::network::Network;

#[derive(Clone, Debug)]
pub(crate) struct HostSettings {
    pub buffer_memory: usize,
    pub flush_on_drop: Option<Duration>,
    pub network: Network,
    #[cfg(feature = "spool")]
    pub spool: crate::spool::SpoolSettings,
}

impl Default for HostSettings {
    fn default() -> Self {
        Self {
            buffer_memory: 32 << 20,
            flush_on_drop: None,
            network: Network::default(),
            #[cfg(feature = "spool")]
            spool: Default::default(),
        }
    }
}

impl HostSettings {
    /// How long a client that is dropped may take to deliver what is left. A spool keeps that, so it waits less.
    pub fn flush_on_drop(&self) -> Duration {
        #[cfg(feature = "spool")]
        if self.spool.path.is_some() {
            return self.flush_on_drop.unwrap_or(Duration::from_secs(1));
        }
        self.flush_on_drop.unwrap_or(Duration::from_secs(10))
    }
}
