//! Choosing the version of each of a consumer's requests.

use super::{fetch, offset_fetch};
use crate::kafka::wire::{Api, ApiVersionRange};

/// Which of the newer versions of a consumer's requests one broker offers. The older ones are taken for granted.
#[derive(Clone, Copy, Default)]
pub struct ConsumerVersions {
    has_fetch_10: bool,
    has_offset_fetch_7: bool,
    #[cfg(heap)]
    pub group: super::group::GroupVersions,
}

impl ConsumerVersions {
    pub fn add(&mut self, range: ApiVersionRange) {
        self.has_fetch_10 |= range.offers(fetch::V10);
        self.has_offset_fetch_7 |= range.offers(offset_fetch::V7);
        #[cfg(heap)]
        self.group.add(range);
    }

    pub fn fetch(self) -> Api {
        if self.has_fetch_10 { fetch::V10 } else { fetch::V4 }
    }

    pub fn offset_fetch(self) -> Api {
        if self.has_offset_fetch_7 { offset_fetch::V7 } else { offset_fetch::V3 }
    }
}
