//! Stands in for `session.rs` in a build without SASL.

use crate::Cause;
use crate::kafka::wire::ApiVersionRange;
use crate::kafka::wire::Decoder;

pub(super) const IS_ENABLED: bool = false;

#[derive(Default)]
pub(super) struct Session {}

impl Session {
    pub fn is_renewing(&self) -> bool {
        false
    }

    pub fn take_version_range(&mut self, _: ApiVersionRange) {}

    pub fn receive(&mut self, _: u8, _: &mut Decoder<'_>) {}

    pub fn timeout_cause(&self) -> Cause {
        Cause::NoReply
    }
}
