//! Reading zstd with the C library, which the `zstd` feature compiles anyway. It takes a third of the time of `ruzstd`.

use std::cell::RefCell;

use batchling::consumer::Flaw;
use zstd::stream::read::Decoder;
use zstd::zstd_safe::{DCtx, ResetDirective};

use super::{malformed, read_all};

thread_local! {
    /// A new context for each batch would have to allocate its window again.
    static CONTEXT: RefCell<DCtx<'static>> = RefCell::default();
}

pub fn decompress(packed: &[u8], limit: usize, plain: &mut Vec<u8>) -> Result<(), Flaw> {
    CONTEXT.with_borrow_mut(|context| {
        // The last batch may have failed halfway.
        context.reset(ResetDirective::SessionOnly).map_err(malformed)?;
        read_all(Decoder::with_context(packed, context), limit, plain)
    })
}
