//! The settings that every client has on a host.

use std::time::Duration;

use crate::network::Network;

#[derive(Clone, Debug)]
pub(crate) struct HostSettings {
    pub buffer_memory: usize,
    pub flush_on_drop: Duration,
    pub network: Network,
}

impl Default for HostSettings {
    fn default() -> Self {
        Self { buffer_memory: 32 << 20, flush_on_drop: Duration::from_secs(10), network: Network::default() }
    }
}
