//! Choosing the version of each group request.

use super::{consumer_group_heartbeat, join_group};
use crate::kafka::wire::{Api, ApiVersionRange};

/// Which of the newer versions of the group requests one broker offers.
#[derive(Clone, Copy, Default)]
pub struct GroupVersions {
    has_join_group_4: bool,
    pub has_static_members: bool,
    pub has_consumer_protocol: bool,
}

impl GroupVersions {
    pub fn add(&mut self, range: ApiVersionRange) {
        self.has_join_group_4 |= range.offers(join_group::V4);
        self.has_static_members |= range.offers(join_group::V5);
        self.has_consumer_protocol |= range.offers(consumer_group_heartbeat::API);
    }

    pub fn join_group(self) -> Api {
        match self {
            Self { has_static_members: true, .. } => join_group::V5,
            Self { has_join_group_4: true, .. } => join_group::V4,
            _ => join_group::V2,
        }
    }
}
