//! The targets of the cases. The `suites` module has the rest.

use Against::{Base, BestPeer, BestPeerOrFloor, FastestPeer, Floor};
use Bound::{Above, AtLeast, AtMost, Below};

use crate::results::Figure::{self, Compression, CpuNs, P50Us, P99Us, Rate};

/// A target is met only if it holds in each of this many rounds.
pub const ROUNDS: u32 = 5;
/// A target that lies beyond the floor holds within this many times the floor.
pub const NEAR_FLOOR: f64 = 1.1;
/// In every case, resident memory may pass the pool in use by this much.
pub const MIB_BEYOND_POOL: f64 = 4.0;

/// A bound on our figure over another in the same round.
#[derive(Clone, Copy)]
pub struct Clause(pub Figure, pub Bound, pub Against);

#[derive(Clone, Copy)]
pub enum Bound {
    AtMost(f64),
    Below(f64),
    AtLeast(f64),
    Above(f64),
}

impl Bound {
    pub fn admits(self, ratio: f64) -> bool {
        match self {
            AtMost(limit) => ratio <= limit,
            Below(limit) => ratio < limit,
            AtLeast(limit) => ratio >= limit,
            Above(limit) => ratio > limit,
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Against {
    /// The peer that is best at this figure.
    BestPeer,
    /// The same, unless even the floor misses the bound. [`NEAR_FLOOR`] then applies.
    BestPeerOrFloor,
    /// The peer that has the highest rate.
    FastestPeer,
    Floor,
    /// batchling in the base case.
    Base,
}

/// A case's target, all of which must hold. Most cases have none.
pub fn of(case: &str) -> &'static [Clause] {
    match case {
        "base" | "repeated" => &[
            Clause(CpuNs, AtMost(0.2), BestPeerOrFloor),
            Clause(CpuNs, AtMost(1.6), Floor),
            Clause(Rate, AtLeast(5.0), BestPeerOrFloor),
        ],
        // Only idempotent peers run these. Their floor produces to the same Kafka, so its rate is the broker's limit.
        "kafka" | "kafka-repeated" => {
            &[Clause(CpuNs, AtMost(0.2), BestPeerOrFloor), Clause(Rate, AtLeast(2.0), BestPeerOrFloor)]
        }
        "value-600" | "value-1333" | "value-5003" | "value-70999" | "value-900k" | "value-drawn" => {
            &[Clause(CpuNs, AtMost(1.25), Floor), Clause(CpuNs, Below(1.0), BestPeer)]
        }
        // The last clause checks that the ratios are equal, since some peers have no level to choose.
        "gzip" | "snappy" | "lz4" | "zstd" => &[
            Clause(Rate, AtLeast(1.4), BestPeerOrFloor),
            Clause(CpuNs, Below(1.0), BestPeer),
            Clause(Compression, AtLeast(0.95), FastestPeer),
        ],
        "delay" | "delay-200" => &[Clause(Rate, AtLeast(1.0), BestPeer)],
        "latency" | "request-reply" => &[Clause(P50Us, Below(1.0), BestPeer), Clause(P99Us, Below(1.0), BestPeer)],
        "partitions-1000" | "threads-8" => &[Clause(CpuNs, AtMost(1.5), Base)],
        "partitions-10000" => &[Clause(CpuNs, AtMost(2.5), Base)],
        // For one record, twice the rate is half the time.
        "start-up" => &[Clause(Rate, AtLeast(2.0), BestPeer), Clause(CpuNs, AtMost(0.5), BestPeer)],
        "transactions-10" => &[Clause(Rate, Above(1.0), BestPeer)],
        "transactions-10k" | "consuming" => &[Clause(CpuNs, AtMost(0.25), BestPeer)],
        "consuming-gzip" | "consuming-snappy" | "consuming-lz4" | "consuming-zstd" => {
            &[Clause(CpuNs, AtMost(2.0 / 3.0), BestPeer)]
        }
        _ => &[],
    }
}
