//! Counts of what the producer has done.

#[cfg_attr(not(feature = "metrics"), path = "no_counters.rs")]
mod counters;
mod snapshot;

pub(crate) use counters::{Counters, OutcomeCounters};
pub use snapshot::{Metrics, TopicMetrics, Volume};

use crate::Instant;

/// What the runner finds at the end of a turn.
#[derive(Clone, Copy)]
pub(crate) struct Gauges {
    /// When the oldest record that has no outcome was accepted. A spool dates the records that it has stored.
    pub oldest: Option<Instant>,
    /// When the last of the pauses that brokers have asked for ends.
    pub throttled_until: Option<Instant>,
}
