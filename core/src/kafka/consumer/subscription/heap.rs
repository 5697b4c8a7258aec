//! The settings that need a heap: joining a group, tuning fetches, and reading compressed batches.

mod group;

use alloc::sync::Arc;
use alloc::vec::Vec;

pub(crate) use group::GroupSettings;
pub use group::{Assignor, GroupProtocol};

use super::fetch::FetchSettings;
use crate::Error;
use crate::common::errors::{CodecId, Flaw};
use crate::common::time::Span;
use crate::kafka::consumer::linked;

/// Appends what a batch's records decompress to, or fails with [`Flaw::ExpandsTooFar`] past the given number of bytes.
pub type Decompress = fn(CodecId, &[u8], usize, &mut Vec<u8>) -> Result<(), Flaw>;

/// Tells whether a topic of this name is to be read.
pub(crate) type Pattern = Arc<dyn Fn(&str) -> bool + Send + Sync>;

#[derive(Clone)]
pub(crate) struct HeapSettings {
    pub pattern: Option<Pattern>,
    pub group: GroupSettings,
    pub fetch: FetchSettings,
    pub session_timeout: Span,
    pub max_batch_size: usize,
    pub decompress: Option<Decompress>,
}

impl HeapSettings {
    pub const DEFAULT: Self = Self {
        pattern: None,
        group: GroupSettings::DEFAULT,
        fetch: FetchSettings::DEFAULT,
        session_timeout: Span::seconds(30),
        max_batch_size: 64 << 20,
        decompress: None,
    };

    #[inline]
    pub fn has_pattern(&self) -> bool {
        linked::PATTERNS.is_linked() && self.pattern.is_some()
    }

    pub fn fetch(&self) -> &FetchSettings {
        &self.fetch
    }

    pub fn check(&self) -> Result<(), Error> {
        if !(128..=1 << 30).contains(&self.max_batch_size) {
            Err(Error::Config("max_batch_size must be 128 B to 1 GiB"))
        } else if !(Span(100)..=Span::seconds(86_400)).contains(&self.session_timeout) {
            Err(Error::Config("session.timeout.ms must be 100 ms to a day"))
        } else {
            self.group.check(self.session_timeout)
        }
    }
}
