//! Stands in for `login.rs` in a build without SASL. A link is ready as soon as it knows its broker's versions.

use super::connection::Connection;
use crate::Cause;
use crate::common::codec::Writer;
use crate::common::troubles::Troubles;
use crate::kafka::context::Context;

#[derive(Default)]
pub(super) struct Logins {}

impl Logins {
    pub fn poll(&mut self, _: &mut [Connection], _: &mut Context) {}

    pub fn write(&mut self, _: &mut Connection, _: &mut Troubles, _: &mut Context, _: &mut Writer<'_>) -> bool {
        false
    }

    pub fn advance(&mut self, _: &mut Connection, _: &Context) -> Result<bool, Cause> {
        Ok(true)
    }

    pub fn note_failure(&mut self, _: &Connection, _: Cause, _: bool) {}
}
