//! Logging that survives a logger's panic, which would otherwise end the runner or abort a drop.

macro_rules! emit {
    ($level:ident, $($message:tt)+) => {
        _ = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| log::$level!(target: "batchling", $($message)+)))
    };
}

pub(crate) use emit;
