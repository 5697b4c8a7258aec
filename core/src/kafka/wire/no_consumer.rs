//! Stands in for `consumer` in a build without that feature.

use super::{Api, ApiVersionRange, metadata};

#[derive(Clone, Copy, Default)]
pub struct ConsumerVersions;

impl ConsumerVersions {
    pub fn add(&mut self, _: ApiVersionRange) {}

    pub fn metadata(self) -> Api {
        metadata::API
    }
}
