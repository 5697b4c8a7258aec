//! The numbered records of one topic.

use batchling::{Error, Record, Topic};
use serde::Serialize;

use crate::counter::Counter;
use crate::schema::Id;

/// More than any message of the schema takes.
const LONGEST_VALUE: usize = 32;

pub struct Series {
    topic: Topic,
    key: &'static str,
    boot: u32,
    /// How many records the producer has accepted.
    pub accepted: Counter,
}

impl Series {
    pub fn new(topic: Topic, key: &'static str, boot: u32) -> Self {
        Self { topic, key, boot, accepted: Counter::new() }
    }

    /// Sends the next record. It waits for room in the pool, never for the broker.
    pub async fn send<M: Serialize>(&self, message: impl FnOnce(Id) -> M) -> Result<(), Error> {
        let mut buffer = [0; LONGEST_VALUE];
        let record = self.record(&message(self.next_id()), &mut buffer);
        self.topic.send(record).await.map(|()| self.accepted.add(1))
    }

    /// Sends the next record if the pool has room for it. An interrupt may call this.
    pub fn try_send<M: Serialize>(&self, message: impl FnOnce(Id) -> M) -> Result<(), Error> {
        self.topic.try_send(self.record(&message(self.next_id()), &mut [0; _])).map(|()| self.accepted.add(1))
    }

    fn next_id(&self) -> Id {
        Id { boot: self.boot, number: self.accepted.get() }
    }

    fn record<'a>(&self, message: &impl Serialize, buffer: &'a mut [u8; LONGEST_VALUE]) -> Record<'a> {
        Record::new(defmt::unwrap!(postcard::to_slice(message, buffer).ok())).key(self.key)
    }
}
