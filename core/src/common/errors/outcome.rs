//! How a record ends.

use crate::{Cause, Error};

/// How an accepted record ended. Each gets exactly one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub enum Outcome {
    /// The broker has the record.
    Delivered(Delivery),
    /// The record is not in the log. Sending it again makes no repeat.
    NotWritten(Cause),
    /// The broker may have the record. Sending it again may make a repeat.
    Unknown(Cause),
}

impl Outcome {
    /// The delivery, or [`Error::NotWritten`] or [`Error::Unknown`].
    pub const fn into_result(self) -> Result<Delivery, Error> {
        match self {
            Self::Delivered(delivery) => Ok(delivery),
            Self::NotWritten(cause) => Err(Error::NotWritten(cause)),
            Self::Unknown(cause) => Err(Error::Unknown(cause)),
        }
    }

    /// Given the outcome of a batch's first record, that of the record at `index`.
    pub(crate) fn nth(mut self, index: u16) -> Self {
        if let Self::Delivered(Delivery { offset: Some(offset), .. }) = &mut self {
            *offset += u64::from(index);
        }
        self
    }
}

/// Where a record landed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub struct Delivery {
    /// Its partition.
    pub partition: u32,
    /// Its offset, where the broker gave one. It gives none under [`Acks::None`](crate::Acks::None), or when a later
    /// batch is what shows that the record was written.
    pub offset: Option<u64>,
    /// The record was sent again when the broker may not have been able to recognise it, so an earlier copy may be in
    /// the log too. That takes a lost reply, and then a record with no timestamp or one a day old, idempotence off,
    /// or a batch that had to be numbered anew.
    pub may_repeat: bool,
}

/// Makes an error of what a close hands back: a struct with `failures` and `trouble`.
macro_rules! close_report {
    ($Report:ident) => {
        impl core::fmt::Display for $Report {
            fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
                write!(f, "{}{}", self.failures, crate::common::errors::LastTrouble(&self.trouble))
            }
        }

        impl core::fmt::Debug for $Report {
            fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
                let name = stringify!($Report);
                f.debug_struct(name).field("failures", &self.failures).field("trouble", &self.trouble).finish()
            }
        }

        #[cfg(feature = "defmt")]
        impl defmt::Format for $Report {
            fn format(&self, f: defmt::Formatter<'_>) {
                defmt::write!(f, "{}, {}", self.failures, self.trouble);
            }
        }

        impl core::error::Error for $Report {}

        impl From<$Report> for crate::Error {
            fn from(report: $Report) -> Self {
                Self::Undelivered(report.failures)
            }
        }
    };
}

pub(crate) use close_report;
