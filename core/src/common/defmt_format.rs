//! `defmt::Format` for the types that cannot derive it.

use crate::common::errors::trouble::ShortName;
use crate::common::typed::Typed;
use crate::{Bytes, Instant, Timestamp, Trouble};

impl defmt::Format for Typed<'_> {
    fn format(&self, f: defmt::Formatter<'_>) {
        defmt::write!(f, "{=str}", self.0.content_type());
    }
}

impl defmt::Format for Instant {
    fn format(&self, f: defmt::Formatter<'_>) {
        defmt::write!(f, "Instant({=u64})", self.as_millis());
    }
}

impl defmt::Format for Timestamp {
    fn format(&self, f: defmt::Formatter<'_>) {
        defmt::write!(f, "Timestamp({=u64})", self.as_unix_millis());
    }
}

impl defmt::Format for Bytes<'_> {
    fn format(&self, f: defmt::Formatter<'_>) {
        self.chunks().for_each(|chunk| defmt::write!(f, "{=[u8]:a}", chunk));
    }
}

impl<const CAPACITY: usize> defmt::Format for ShortName<CAPACITY> {
    fn format(&self, f: defmt::Formatter<'_>) {
        defmt::write!(f, "{=str}", self.get().unwrap_or_default());
    }
}

impl defmt::Format for Trouble {
    fn format(&self, f: defmt::Formatter<'_>) {
        if let Some(topic) = self.topic() {
            defmt::write!(f, "topic {=str}: ", topic);
        }
        if let Some((host, port)) = self.address() {
            defmt::write!(f, "{=str}:{=u16}: ", host, port);
        }
        defmt::write!(f, "{}", self.cause());
    }
}
