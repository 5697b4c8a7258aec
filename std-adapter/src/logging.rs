//! Logging that survives a logger's panic, which would otherwise end the runner or abort a drop.

use std::fmt;
use std::io::Write;
use std::panic::{AssertUnwindSafe, catch_unwind};

macro_rules! emit {
    ($level:ident, $($message:tt)+) => {
        _ = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| log::$level!(target: "batchling", $($message)+)))
    };
}

pub(crate) use emit;

/// There is no caller left to return an error to, and lost records must not go unnoticed.
pub(crate) fn report_loss(loss: fmt::Arguments<'_>) {
    let log = || {
        log::log_enabled!(target: "batchling", log::Level::Error).then(|| log::error!(target: "batchling", "{loss}"))
    };
    if !matches!(catch_unwind(AssertUnwindSafe(log)), Ok(Some(()))) {
        _ = writeln!(std::io::stderr(), "batchling: {loss}");
    }
}
