//! The consumer's features that a firmware links only if it uses them. See [`crate::common::linked`].

use crate::common::linked::{Feature, HAS_TRANSACTIONS};

/// Whether some consumer may be transactional.
#[inline(always)]
pub(super) fn has_transactions() -> bool {
    HAS_TRANSACTIONS && TRANSACTIONAL.is_linked()
}

/// `Subscription::group`.
pub(super) static MEMBERSHIP: Feature = Feature::new();
/// Records that are unfinished after the handle has moved on: batches, and a listener's.
pub(super) static HOLDS: Feature = Feature::new();
/// `Consumer::pause`.
pub(super) static PAUSES: Feature = Feature::new();
/// `Consumer::monitor`.
pub(super) static METRICS: Feature = Feature::new();
/// `Subscription::never_reset`.
pub(super) static NO_RESETS: Feature = Feature::new();
/// `Subscription::matching`.
pub(super) static PATTERNS: Feature = Feature::new();
/// `Position::Time`.
pub(super) static TIMES: Feature = Feature::new();
/// `Subscription::store_on_request`.
pub(super) static STORED_OFFSETS: Feature = Feature::new();
/// `Subscription::group` and `Subscription::commit_as`.
pub(super) static GROUPS: Feature = Feature::new();
/// `Subscription::transactional`.
pub(super) static TRANSACTIONAL: Feature = Feature::new();
/// `with_lz4`.
pub(super) static LZ4: Feature = Feature::new();
