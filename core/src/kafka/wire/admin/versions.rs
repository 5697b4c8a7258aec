//! Which of `Admin`'s requests a broker offers. A service that lacks one may hang up on it.

use super::{consumer_group_describe, create_partitions, create_topics, delete_topics, describe_groups, list_groups};
use crate::kafka::wire::consumer::{METADATA_V10, list_offsets, offset_commit, offset_fetch};
use crate::kafka::wire::{Api, ApiVersionRange, find_coordinator, metadata};

const APIS: [Api; 16] = [
    consumer_group_describe::API,
    create_partitions::API,
    create_topics::V2,
    create_topics::V4,
    delete_topics::BY_NAME,
    delete_topics::BY_ID,
    describe_groups::V2,
    describe_groups::V4,
    find_coordinator::API,
    list_groups::API,
    list_offsets::API,
    metadata::API,
    METADATA_V10,
    offset_commit::V3,
    offset_commit::V6,
    offset_fetch::V3,
];

/// One bit for each of [`APIS`].
#[derive(Clone, Copy, Default)]
pub struct AdminVersions(u16);

const _: () = assert!(APIS.len() <= u16::BITS as usize);

impl AdminVersions {
    pub fn add(&mut self, range: ApiVersionRange) {
        for (bit, api) in APIS.into_iter().enumerate() {
            self.0 |= u16::from(range.offers(api)) << bit;
        }
    }

    pub fn offers(self, api: Api) -> bool {
        APIS.iter().position(|&known| known == api).is_some_and(|bit| self.0 >> bit & 1 == 1)
    }
}
