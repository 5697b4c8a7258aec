//! Keeps a panic in the application's code from unwinding through the runner, which holds the records.

/// Gives `None` if `work` panics. Where panics do not unwind, as in every `no_std` program, this is a plain call.
#[inline(always)]
pub(crate) fn contain<T>(work: impl FnOnce() -> T) -> Option<T> {
    cfg_select! {
        panic = "unwind" => {
            // A program that unwinds has std already.
            extern crate std;
            std::panic::catch_unwind(core::panic::AssertUnwindSafe(work)).ok()
        }
        _ => Some(work()),
    }
}
