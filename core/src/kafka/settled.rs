//! A view of records that have got their outcome.

use core::fmt;

use crate::common::pool::Bytes;
use crate::kafka::accumulator::{Batch, Clock};
use crate::kafka::wire::record::{Prefix, read_field, read_varint};
use crate::{Outcome, Timestamp};

/// Records of one topic that ended in the same way, in the order in which they were sent.
#[derive(Clone, Copy)]
pub struct Settled<'a> {
    pub(crate) topic: &'a str,
    pub(crate) batch: &'a Batch,
}

impl<'a> Settled<'a> {
    /// The topic's name.
    pub fn topic(&self) -> &'a str {
        self.topic
    }

    /// The partition, unless the records ended before they were given one.
    pub fn partition(&self) -> Option<u32> {
        self.batch.tp.is_routed().then(|| self.batch.tp.index().into())
    }

    /// The first record's outcome. The others' differ only in their offsets.
    pub fn outcome(&self) -> Outcome {
        self.batch.outcome()
    }

    /// How many records there are: at least one.
    pub fn count(&self) -> usize {
        self.batch.count.into()
    }

    /// Walks the records.
    pub fn records(&self) -> impl ExactSizeIterator<Item = SettledRecord<'a>> + use<'a> {
        let batch = self.batch;
        let outcome = self.outcome();
        let mut rest = batch.records();
        (0..batch.count).map(move |index| {
            let prefix = Prefix::read(&mut rest);
            let stamped = batch.clock == Clock::Wall;
            SettledRecord {
                outcome: outcome.nth(index),
                timestamp: stamped.then(|| Timestamp(prefix.time(batch.base_time))),
                body: rest.split_to(prefix.body_len as usize),
            }
        })
    }
}

impl fmt::Debug for Settled<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Settled")
            .field("topic", &self.topic)
            .field("count", &self.count())
            .field("outcome", &self.outcome())
            .finish()
    }
}

#[cfg(feature = "defmt")]
impl defmt::Format for Settled<'_> {
    fn format(&self, f: defmt::Formatter<'_>) {
        defmt::write!(f, "{=usize} records of {=str}: {}", self.count(), self.topic, self.outcome());
    }
}

/// One record that has got its outcome. Its bytes are still in the pool.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct SettledRecord<'a> {
    outcome: Outcome,
    timestamp: Option<Timestamp>,
    body: Bytes<'a>,
}

impl<'a> SettledRecord<'a> {
    /// How the record ended.
    pub fn outcome(&self) -> Outcome {
        self.outcome
    }

    /// Its timestamp, if the wall clock was known.
    pub fn timestamp(&self) -> Option<Timestamp> {
        self.timestamp
    }

    /// Its key, or `None` if that is null.
    pub fn key(&self) -> Option<Bytes<'a>> {
        read_field(&mut self.after_fields(0))
    }

    /// Its value, or `None` if that is null.
    pub fn value(&self) -> Option<Bytes<'a>> {
        read_field(&mut self.after_fields(1))
    }

    /// The name and value of each of its headers.
    pub fn headers(&self) -> impl Iterator<Item = (Bytes<'a>, Option<Bytes<'a>>)> + use<'a> {
        let mut rest = self.after_fields(2);
        let count = read_varint(&mut rest).min(rest.len() as isize);
        (0..count).map_while(move |_| Some((read_field(&mut rest)?, read_field(&mut rest))))
    }

    fn after_fields(&self, count: usize) -> Bytes<'a> {
        let mut rest = self.body;
        for _ in 0..count {
            read_field(&mut rest);
        }
        rest
    }
}
