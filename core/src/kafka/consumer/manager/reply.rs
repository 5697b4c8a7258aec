//! The result of one step through a reply. Replies are read as they stream in, a few fields at a time.

use crate::Cause;

pub(super) type ReplyStep = Result<ReplyProgress, ReadError>;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum ReplyProgress {
    Partial,
    Complete,
}

pub(super) enum ReadError {
    /// The step's fields have not all arrived. Nothing has changed, and the step is taken again later.
    NeedsBytes,
    /// The link must be closed.
    Failed(Cause),
}

impl From<Cause> for ReadError {
    fn from(cause: Cause) -> Self {
        Self::Failed(cause)
    }
}
