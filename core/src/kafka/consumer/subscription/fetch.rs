//! How much a fetch asks for, and from which broker.

use crate::{Error, Text};

/// The most that a fetch asks for by default. A broker sends the first batch even if that is larger.
const DEFAULT_MAX_BYTES: u32 = 1 << 20;

/// A setting is `None` until it is set.
#[derive(Clone)]
pub(crate) struct FetchSettings {
    pub(super) rack: Option<Text>,
    pub(super) min_bytes: Option<u32>,
    pub(super) max_bytes: Option<u32>,
    pub(super) partition_max_bytes: Option<u32>,
}

impl FetchSettings {
    pub const DEFAULT: Self = Self { rack: None, min_bytes: None, max_bytes: None, partition_max_bytes: None };

    pub fn rack(&self) -> &str {
        self.rack.as_ref().map_or("", Text::as_str)
    }

    pub fn min_bytes(&self) -> u32 {
        self.min_bytes.unwrap_or(1)
    }

    pub fn max_bytes(&self) -> u32 {
        self.max_bytes.unwrap_or(DEFAULT_MAX_BYTES.max(self.partition_max_bytes()).max(self.min_bytes()))
    }

    pub fn partition_max_bytes(&self) -> u32 {
        self.partition_max_bytes.unwrap_or(DEFAULT_MAX_BYTES)
    }

    pub fn check(&self) -> Result<(), Error> {
        if self.rack().len() > 255 {
            Err(Error::Config("client.rack must be at most 255 bytes"))
        } else if self.min_bytes() > self.max_bytes() {
            Err(Error::Config("fetch.min.bytes must not be above fetch.max.bytes"))
        } else {
            Ok(())
        }
    }
}
