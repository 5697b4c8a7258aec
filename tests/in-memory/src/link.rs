//! The limits of one run's link, which last to its end.

use crate::dice::Dice;
use batchling_testkit::{Cluster, Simulation};

/// Room in a request for all but the value of one record.
pub const FRAMING: usize = 300;

/// Bytes a second of the slowest uplink.
pub const LEAST_SPEED: usize = 1000;

#[derive(Debug)]
pub struct Link {
    /// Bytes a second, on the way to the brokers.
    pub speed: Option<u64>,
    /// Brokers hang up on a larger request. Any one record fits.
    pub request_limit: Option<usize>,
    pub loses_unsent: bool,
}

impl Link {
    pub fn random(max_value: usize, dice: &mut Dice) -> Self {
        Self {
            speed: dice.one_in(4).then(|| Self::random_speed(max_value, dice)),
            request_limit: dice.one_in(6).then(|| max_value + FRAMING + dice.scaled(0, 20 * max_value + 2000)),
            loses_unsent: dice.one_in(2),
        }
    }

    pub fn random_speed(max_value: usize, dice: &mut Dice) -> u64 {
        let least = LEAST_SPEED.max(max_value / 20);
        (least * dice.scaled(1, 50)) as u64
    }

    pub fn is_limited(&self) -> bool {
        self.speed.is_some() || self.request_limit.is_some()
    }

    pub fn apply(&self, cluster: &Cluster, simulation: &Simulation) {
        cluster.set_max_request_bytes(self.request_limit.unwrap_or(usize::MAX));
        simulation.set_uplink(self.speed);
        simulation.set_unsent_bytes_lost(self.loses_unsent);
    }
}
