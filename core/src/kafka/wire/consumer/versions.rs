//! Choosing the version of each of a consumer's requests.

use super::{METADATA_V10, fetch, list_offsets, offset_commit, offset_fetch, offset_for_leader_epoch};
use crate::kafka::wire::{Api, ApiVersionRange, metadata};

/// Which of the newer versions of a consumer's requests one broker offers. The older ones are taken for granted.
#[derive(Clone, Copy, Default)]
pub struct ConsumerVersions {
    has_list_offsets: bool,
    has_list_offsets_4: bool,
    has_fetch_4: bool,
    has_fetch_10: bool,
    has_fetch_11: bool,
    has_fetch_13: bool,
    has_metadata_10: bool,
    pub has_offset_for_leader_epoch: bool,
    has_offset_fetch_5: bool,
    has_offset_fetch_7: bool,
    /// An index in [`offset_commit::VERSIONS`].
    offset_commit: u8,
    #[cfg(heap)]
    pub group: super::group::GroupVersions,
}

impl ConsumerVersions {
    pub fn add(&mut self, range: ApiVersionRange) {
        self.has_list_offsets |= range.offers(list_offsets::API);
        self.has_fetch_4 |= range.offers(fetch::V4);
        self.has_fetch_10 |= range.offers(fetch::V10);
        self.has_fetch_11 |= range.offers(fetch::V11);
        self.has_fetch_13 |= range.offers(fetch::V13);
        self.has_list_offsets_4 |= range.offers(list_offsets::V4);
        self.has_metadata_10 |= range.offers(METADATA_V10);
        self.has_offset_for_leader_epoch |= range.offers(offset_for_leader_epoch::API);
        self.has_offset_fetch_5 |= range.offers(offset_fetch::V5);
        self.has_offset_fetch_7 |= range.offers(offset_fetch::V7);
        if let Some(index) = offset_commit::VERSIONS.iter().rposition(|&api| range.offers(api)) {
            self.offset_commit = index as u8;
        }
        #[cfg(heap)]
        self.group.add(range);
    }

    /// Whether the broker offers ListOffsets and Fetch. A service that only takes records may hang up on them.
    pub fn can_read_log(self) -> bool {
        self.has_list_offsets && (self.has_fetch_4 || self.has_fetch_10)
    }

    pub fn metadata(self) -> Api {
        if self.has_metadata_10 { METADATA_V10 } else { metadata::API }
    }

    pub fn list_offsets(self) -> Api {
        if self.has_list_offsets_4 { list_offsets::V4 } else { list_offsets::API }
    }

    /// The best version of Fetch for a consumer that knows its topics' ids, or has a rack.
    pub fn fetch_for(self, has_uuids: bool, has_rack: bool) -> Api {
        if has_uuids && self.has_fetch_13 {
            fetch::V13
        } else if has_rack && self.has_fetch_11 {
            fetch::V11
        } else {
            self.fetch()
        }
    }

    /// The version of Fetch that only a leader serves.
    pub fn fetch(self) -> Api {
        if self.has_fetch_10 { fetch::V10 } else { fetch::V4 }
    }

    pub fn offset_commit(self) -> Api {
        offset_commit::VERSIONS.get(usize::from(self.offset_commit)).copied().unwrap_or(offset_commit::V3)
    }

    pub fn offset_fetch(self) -> Api {
        if self.has_offset_fetch_7 {
            offset_fetch::V7
        } else if self.has_offset_fetch_5 {
            offset_fetch::V5
        } else {
            offset_fetch::V3
        }
    }
}
