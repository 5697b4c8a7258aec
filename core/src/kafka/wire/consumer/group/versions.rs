//! Choosing the version of each group request.

use super::join_group;
use crate::kafka::wire::{Api, ApiVersionRange};

/// Which of the newer versions of the group requests one broker offers.
#[derive(Clone, Copy, Default)]
pub struct GroupVersions {
    has_join_group_4: bool,
}

impl GroupVersions {
    pub fn add(&mut self, range: ApiVersionRange) {
        self.has_join_group_4 |= range.offers(join_group::V4);
    }

    pub fn join_group(self) -> Api {
        if self.has_join_group_4 { join_group::V4 } else { join_group::V2 }
    }
}
