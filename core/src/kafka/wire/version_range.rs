//! One item of an ApiVersions reply.

use core::ops::RangeInclusive;

use super::Api;

/// The versions of one request that a broker offers.
#[derive(Clone, Copy)]
pub struct ApiVersionRange {
    pub key: i32,
    pub min: i32,
    pub max: i32,
}

impl ApiVersionRange {
    pub fn offers(self, api: Api) -> bool {
        self.key == i32::from(api.key) && self.min <= api.version.into() && self.max >= api.version.into()
    }

    /// The highest of `versions` of the request `key` that this range offers.
    pub fn highest(self, key: u8, versions: RangeInclusive<u8>) -> Option<u8> {
        let highest = self.max.min((*versions.end()).into());
        (self.key == i32::from(key) && highest >= self.min && highest >= (*versions.start()).into())
            .then_some(highest as u8)
    }
}
