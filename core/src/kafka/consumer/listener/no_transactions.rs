//! Stands in for `transactions.rs` in a build without transactions.

use super::dispatcher::Dispatcher;
use crate::Error;

pub(super) fn run<H>(_: &mut Dispatcher, _: &mut H) -> core::future::Ready<Result<(), Error>> {
    unreachable!()
}
