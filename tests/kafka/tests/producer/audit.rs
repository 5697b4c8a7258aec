//! Sends numbered records, and holds what a topic gives back against what the producer reported.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::{Arc, Mutex};

use batchling_kafka::{Content, Kafka, PATIENCE};
use batchling_std::{Config, Outcome, Topic};
use fastrand::Rng;

use crate::{connect, random_content, unix_millis, with_record};

/// A record's timestamp is its number, so that every other part is free to be null. Starting this long ago leaves room
/// for millions, and brokers still remember a producer by such records.
const HEAD_START_MILLIS: i64 = 12 * 3_600_000;

/// One producer's records for one topic.
pub struct Audit {
    pub topic: Topic,
    name: String,
    origin: i64,
    make: fn(&mut Rng, i64) -> Content,
    /// Every outcome that the callback has seen, by the record's number.
    outcomes: Arc<Mutex<Vec<Option<Outcome>>>>,
}

impl Audit {
    pub fn new(config: Config, topic: &str) -> Self {
        Self::of(config, topic, random_content)
    }

    /// With records that `make` derives from a seeded generator and a timestamp.
    pub fn of(config: Config, topic: &str, make: fn(&mut Rng, i64) -> Content) -> Self {
        let (origin, outcomes) = (unix_millis() - HEAD_START_MILLIS, Arc::new(Mutex::new(Vec::new())));
        let witness = Arc::clone(&outcomes);
        let config = config.on_outcome(move |settled| {
            // A panic here poisons the lock, and so fails the test.
            let mut outcomes = witness.lock().unwrap();
            for record in settled.records() {
                let number = (record.timestamp().unwrap().as_unix_millis() as i64 - origin) as usize;
                if outcomes.len() <= number {
                    outcomes.resize(number + 1, None);
                }
                assert_eq!(outcomes[number].replace(record.outcome()), None, "record {number} has a second outcome");
            }
        });
        Self { topic: connect(config, topic), name: topic.into(), origin, make, outcomes }
    }

    pub fn send(&self, numbers: Range<usize>) {
        let topic = self.topic.within(PATIENCE);
        for number in numbers {
            with_record(&self.content(number), |record| topic.send(record)).unwrap();
        }
    }

    pub fn flush(&self) {
        self.topic.producer().flush(PATIENCE).unwrap();
    }

    /// Checks that `sent` records have one outcome each, and that the Java client reads just the delivered ones: byte
    /// for byte, once each, in order within each partition, and where they were said to be. Gives the others.
    pub fn check(&self, kafka: &Kafka, sent: usize) -> Vec<(Content, Outcome)> {
        let outcomes = self.outcomes.lock().unwrap();
        assert_eq!(outcomes.iter().flatten().count(), sent, "outcomes");
        let failed = outcomes.iter().flatten().enumerate().filter(|(_, outcome)| outcome.into_result().is_err());
        let failed = Vec::from_iter(failed.map(|(number, &outcome)| (self.content(number), outcome)));
        kafka.wait_for_records(&self.name, (sent - failed.len()) as u64);

        let (mut unread, mut newest) = (outcomes.clone(), HashMap::new());
        for stored in kafka.read_back(&self.name) {
            let number = (stored.content.timestamp - self.origin) as usize;
            let outcome = unread[number].take().unwrap_or_else(|| panic!("record {number} is repeated"));
            let delivery = outcome.into_result().unwrap_or_else(|error| panic!("record {number} is there: {error}"));
            assert_eq!(stored.content, self.content(number), "record {number}");
            assert_eq!((delivery.partition, delivery.may_repeat), (stored.partition, false), "record {number}");
            assert_eq!(delivery.offset.unwrap_or(stored.offset), stored.offset, "record {number}");
            assert!(newest.insert(stored.partition, number) < Some(number), "record {number} is out of order");
        }
        assert_eq!(unread.iter().flatten().count() - failed.len(), 0, "records lost");
        failed
    }

    /// How many records were delivered with an offset.
    pub fn offsets(&self) -> usize {
        let outcomes = self.outcomes.lock().unwrap();
        outcomes.iter().flatten().filter_map(|outcome| outcome.into_result().ok()?.offset).count()
    }

    fn content(&self, number: usize) -> Content {
        (self.make)(&mut Rng::with_seed(number as u64), self.origin + number as i64)
    }
}
