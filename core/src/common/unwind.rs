//! Keeps a panic in the application's code from unwinding through the runner, which holds the records.

/// Gives `None` if `work` panics. Without `catch-panics`, or where panics do not unwind, this is a plain call.
#[inline(always)]
pub(crate) fn contain<T>(work: impl FnOnce() -> T) -> Option<T> {
    cfg_select! {
        all(feature = "catch-panics", panic = "unwind") => {
            extern crate std;
            std::panic::catch_unwind(core::panic::AssertUnwindSafe(work)).ok()
        }
        _ => Some(work()),
    }
}
