//! What the application has sent and been told, checked as it happens.

use crate::{
    message::{Content, Message},
    setup::TOPICS,
};
use batchling::{Failures, Outcome, Settled, Timestamp};
use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

/// An accepted record.
#[derive(Debug)]
pub struct Entry {
    pub message: Message,
    pub accepted_at: Duration,
    /// The true time then, and whether the producer knew it.
    pub wall_time: (Timestamp, bool),
    pub ending: Option<Ending>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Ending {
    pub outcome: Outcome,
    pub at: Duration,
}

/// Records that have failed: not written, and unknown.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Failed(u64, u64);

/// What a flush or a close must account for.
pub struct Watermark {
    accepted: usize,
    reported: Failed,
}

#[derive(Default)]
pub struct Journal {
    /// In the order of acceptance.
    pub entries: Vec<Entry>,
    /// How many of them have their outcome.
    pub settled: usize,
    places: BTreeMap<u32, usize>,
    ids: u32,
    failed: Failed,
    reported: Failed,
    /// From now on, failures stay unreported until the close.
    pub closing: bool,
}

impl Journal {
    pub fn next_id(&mut self) -> u32 {
        self.ids += 1;
        self.ids
    }

    /// Gives the record's place among the entries.
    pub fn accept(&mut self, entry: Entry) -> usize {
        self.places.insert(entry.message.content.id(), self.entries.len());
        self.entries.push(entry);
        self.entries.len() - 1
    }

    /// The place of a record that has turned up under `topic`, which must be as it was sent.
    pub fn recognise(&self, topic: &str, content: &Content) -> usize {
        let place = *self.places.get(&content.id()).unwrap_or_else(|| panic!("{content:?} was never accepted"));
        let message = &self.entries[place].message;
        assert_eq!((topic, content), (TOPICS[message.topic], &message.content), "record {place} has changed");
        place
    }

    /// Gives the places of the records.
    pub fn settle(&mut self, settled: &Settled<'_>, at: Duration) -> Vec<usize> {
        assert!(settled.count() > 0, "an outcome for no records");
        self.settled += settled.count();
        let places = settled.records().map(|record| {
            let (place, outcome) = (self.recognise(settled.topic(), &record.into()), record.outcome());
            let earlier = self.entries[place].ending.replace(Ending { outcome, at });
            assert!(earlier.is_none(), "record {place} got two outcomes: {earlier:?} and {outcome:?}");
            self.failed.0 += u64::from(matches!(outcome, Outcome::NotWritten(_)));
            self.failed.1 += u64::from(matches!(outcome, Outcome::Unknown(_)));
            place
        });
        places.collect()
    }

    pub fn outcome(&self, place: usize) -> Outcome {
        let entry = &self.entries[place];
        entry.ending.unwrap_or_else(|| panic!("record {place} has no outcome: {entry:?}")).outcome
    }

    pub fn is_settled(&self) -> bool {
        self.settled == self.entries.len()
    }

    /// The topic of each record before `mark` that has no outcome yet.
    pub fn unsettled_topics(&self, mark: &Watermark) -> BTreeSet<usize> {
        self.entries[..mark.accepted].iter().filter(|it| it.ending.is_none()).map(|it| it.message.topic).collect()
    }

    pub fn begin_flush(&self) -> Watermark {
        Watermark { accepted: self.entries.len(), reported: self.reported }
    }

    /// Checks that a flush or a close has waited for every earlier record, and reported every new failure.
    pub fn end_flush(&mut self, mark: &Watermark, failures: Option<Failures>) {
        let unsettled = self.entries[..mark.accepted].iter().position(|entry| entry.ending.is_none());
        assert_eq!(unsettled, None, "a flush did not wait for this record");
        let told = failures.map_or(Failed(0, 0), |failures| Failed(failures.not_written, failures.unknown));
        let new = Failed(self.failed.0 - mark.reported.0, self.failed.1 - mark.reported.1);
        assert_eq!(told, new, "a flush misreported the failures");
        if !self.closing {
            self.reported = self.failed;
        }
    }
}
