//! Stands in for `admin` in a build without that feature.

use super::ApiVersionRange;

#[derive(Clone, Copy, Default)]
pub struct AdminVersions;

impl AdminVersions {
    pub fn add(&mut self, _: ApiVersionRange) {}
}
