//! The topics that dead letters go to.

use super::Retries;
use crate::common::storage::Table;
use crate::{Error, Producer, Size, Topic};

/// The dead-letter topic of a source topic, which is known by its index in the subscription.
pub(super) struct Destination {
    source: u16,
    topic: Topic,
}

/// In the order of their sources. A subscription by pattern gains topics while it runs.
pub(super) struct Destinations(pub Table<Destination>);

impl Destinations {
    pub fn open(&mut self, producer: &Producer, retries: &Retries, source: u16, name: &str) -> Result<&Topic, Error> {
        let index = self.0.partition_point(|known| known.source < source);
        if self.0.get(index).is_none_or(|known| known.source != source) {
            self.0.insert(index, Destination { source, topic: retries.destination(producer, name)? });
        }
        let known = self.0.get(index).filter(|known| known.source == source);
        known.map(|known| &known.topic).ok_or(Error::TooSmall { size: Size::Topics, needed: self.0.len() + 1 })
    }
}
