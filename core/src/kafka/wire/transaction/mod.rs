//! The requests that go to a transaction coordinator.

pub mod add_offsets_to_txn;
pub mod add_partitions_to_txn;
pub mod end_txn;
pub mod features;
mod holder;
pub mod init_producer_id;

pub use holder::Holder;

use super::{Api, ApiVersionRange, Encoding, produce};

/// The first version of Produce that adds its partitions to the transaction.
pub const PRODUCE_V12: Api = Api { key: produce::KEY, version: 12, encoding: Encoding::Flexible };

/// Kafka has this version from 3.7 on. Such a leader asks the coordinator before it takes a transaction's first batch.
const PRODUCE_V10: Api = Api { version: 10, ..PRODUCE_V12 };

/// How a cluster runs transactions. The broker takes the dialect from the version of each request.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Dialect {
    /// The client adds each partition before it writes there. The epoch outlasts the transaction.
    V1,
    /// A partition joins by its first batch, and each transaction has an epoch of its own (KIP-890).
    V2,
}

/// What one broker offers for transactions.
#[derive(Clone, Copy, Default)]
pub struct TransactionVersions {
    /// It gives a producer a new epoch only if the producer has no successor (KIP-360).
    pub has_safe_bump: bool,
    /// It refuses a batch that arrives after its transaction has ended.
    pub verifies_batches: bool,
    /// It could speak [`Dialect::V2`]. Only the cluster's feature level says whether it may.
    pub offers_v2: bool,
}

impl TransactionVersions {
    pub fn add(&mut self, range: ApiVersionRange) {
        self.has_safe_bump |= range.offers(init_producer_id::API);
        self.verifies_batches |= range.offers(PRODUCE_V10);
        self.offers_v2 |= range.offers(PRODUCE_V12);
    }
}
