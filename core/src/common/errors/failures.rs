//! The count of failed records that a flush or a close reports.

use core::fmt;

use crate::Cause;
use crate::common::errors::TopicName;

/// How many records were not delivered.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub struct Failures {
    /// Records that are not in the log.
    pub not_written: u64,
    /// Records that may or may not be in the log.
    pub unknown: u64,
    /// The cause of the latest failure.
    pub cause: Cause,
    pub(crate) topic: TopicName,
}

impl Failures {
    pub(crate) const fn none(cause: Cause) -> Self {
        Self { not_written: 0, unknown: 0, cause, topic: TopicName::NONE }
    }

    /// The topic of the latest failure. A long name is cut short, as in [`Trouble`](crate::Trouble::topic).
    pub fn topic(&self) -> Option<&str> {
        self.topic.get()
    }
}

impl fmt::Display for Failures {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { not_written, unknown, cause, topic } = self;
        let records = if *not_written == 1 { "record was" } else { "records were" };
        write!(f, "{not_written} {records} not written and {unknown} may not have been: ")?;
        if self.topic().is_some() {
            write!(f, "topic {topic}: ")?;
        }
        cause.fmt(f)
    }
}

impl core::error::Error for Failures {}
