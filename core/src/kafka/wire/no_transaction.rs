//! Stands in for `transaction` in a build without transactions.

use super::ApiVersionRange;

#[derive(Clone, Copy, Default)]
pub struct TransactionVersions {}

impl TransactionVersions {
    pub fn add(&mut self, _: ApiVersionRange) {}
}
