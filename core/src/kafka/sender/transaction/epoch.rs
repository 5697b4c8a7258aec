//! The producer id and the epoch that the coordinator has given, and the dialect that goes with them.

use crate::Instant;
use crate::common::time::Timer;
use crate::kafka::wire::batch::ProducerIdAndEpoch;
use crate::kafka::wire::transaction::Dialect;

/// In [`Dialect::V1`], sequence numbers carry on from one transaction to the next. After this many records the epoch is
/// renewed, so that no number wraps.
const MAX_RECORDS: u32 = 1 << 30;

pub(super) struct Epoch {
    pub producer: ProducerIdAndEpoch,
    pub dialect: Dialect,
    /// No transaction may begin under `producer`.
    pub is_spent: bool,
    /// The partitions have yet to start again under `producer`.
    pub is_new: bool,
    /// The coordinator has disowned a transaction that it may have timed out. At the last epoch, a timeout changes the id.
    pub is_overdue: bool,
    records: u32,
    /// When the cluster's feature level is to be asked for again.
    features_until: Instant,
}

impl Epoch {
    pub const NONE: Self = Self {
        producer: ProducerIdAndEpoch::NONE,
        dialect: Dialect::V1,
        is_spent: true,
        is_new: false,
        is_overdue: false,
        records: 0,
        features_until: Instant::ORIGIN,
    };

    /// Takes what the coordinator has given.
    pub fn renew(&mut self, producer: ProducerIdAndEpoch) {
        *self = Self { producer, is_spent: false, is_new: true, is_overdue: false, records: 0, ..*self };
    }

    pub fn count_records(&mut self, count: u16) {
        self.records = self.records.saturating_add(count.into());
        self.is_spent |= self.records > MAX_RECORDS;
    }

    pub fn needs_features(&self, timer: &Timer) -> bool {
        timer.is_past(self.features_until)
    }

    /// A change of dialect takes a new epoch, so that no request of the old dialect can count in the new.
    pub fn set_dialect(&mut self, dialect: Dialect, until: Instant) {
        self.is_spent |= dialect != self.dialect;
        self.dialect = dialect;
        self.features_until = until;
    }
}
