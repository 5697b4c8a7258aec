//! What an application has been promised over a device's boots, and the check that those promises were kept.

use std::cell::RefCell;
use std::collections::BTreeSet;

use batchling::{Cause, Error, Outcome, Producer, Record};

use crate::rig::*;

#[derive(Default)]
pub struct Promises {
    /// The number of the next record.
    next: usize,
    /// The records that this boot has accepted, and has not synced.
    unsynced: Vec<usize>,
    synced: BTreeSet<usize>,
}

/// An application. Its calls may be dropped at any point by a power cut.
#[derive(Default)]
pub struct Life(RefCell<Promises>);

/// The shape of a record.
#[derive(Clone, Copy)]
pub struct Shape {
    pub topic: &'static str,
    pub key: Option<usize>,
    pub width: usize,
}

impl Life {
    pub fn boot(&self, rig: &Rig) -> Option<Producer> {
        self.0.borrow_mut().unsynced.clear();
        let producer = match rig.try_boot() {
            Err(Error::Closed) => return None,
            started => started.unwrap(),
        };
        assert_eq!(status(&producer).damage, 0, "a loss of power was taken for damage");
        Some(producer)
    }

    pub fn next_number(&self) -> usize {
        let next = &mut self.0.borrow_mut().next;
        *next += 1;
        *next - 1
    }

    pub fn note_accepted(&self, number: usize) {
        self.0.borrow_mut().unsynced.push(number);
    }

    /// Sends a record. Gives `false` if the spool has stayed full.
    pub async fn send(&self, producer: &Producer, Shape { topic, key, width }: Shape) -> bool {
        let number = self.next_number();
        let (value, key) = (format!("{number:0width$}"), key.map(|key| format!("key-{key}")));
        let record = key.as_ref().map_or(Record::new(&value), |key| Record::new(&value).key(key));
        match producer.topic(topic).unwrap().within(secs(20)).send(record).await {
            Ok(()) => self.note_accepted(number),
            Err(Error::TimedOut(_)) => return false,
            Err(error) => panic!("{error}"),
        }
        true
    }

    /// Notes the result of a call that makes all earlier records durable if it succeeds.
    pub fn note_sync<E>(&self, result: Result<(), E>) {
        let Promises { unsynced, synced, .. } = &mut *self.0.borrow_mut();
        if result.is_ok() {
            synced.extend(unsynced.drain(..));
        }
    }

    /// Boots once more, delivers what is left, and checks the promises. Gives how many records were repeated.
    #[track_caller]
    pub fn audit(&self, rig: &Rig, topics: &[&str], may_fail: impl Fn(usize, Cause) -> bool) -> usize {
        rig.simulation.cut_power_after(u64::MAX);
        rig.simulation.go_online();
        let producer = self.boot(rig).unwrap();
        match rig.wait(producer.flush(secs(900))) {
            Ok(()) | Err(Error::Undelivered(_)) => {}
            Err(error) => panic!("the last flush gave: {error}"),
        }
        let left = status(&producer);
        assert_eq!((left.records, left.lost), (0, 0), "{left:?}");
        assert_eq!(producer.pool_usage().used, 0);

        let mut delivered = Vec::from_iter(topics.iter().flat_map(|topic| rig.delivered_to(topic)));
        delivered.sort();
        let repeated = Vec::from_iter(delivered.windows(2).filter(|pair| pair[0] == pair[1]).map(|pair| pair[0]));
        let flagged = rig.numbers_with(|outcome| match outcome {
            Outcome::Delivered(delivery) => delivery.may_repeat,
            outcome => matches!(outcome, Outcome::Unknown(cause) if cause != Cause::Closed),
        });
        let unflagged = Vec::from_iter(repeated.iter().filter(|number| flagged.binary_search(number).is_err()));
        assert!(unflagged.is_empty(), "{unflagged:?} were repeated without a flag");

        let mut excused = BTreeSet::new();
        for (number, outcome) in rig.outcomes() {
            let is_there = delivered.binary_search(&number).is_ok();
            match outcome {
                Outcome::Delivered(_) => assert!(is_there, "{number} was reported as delivered, and is not"),
                // The runner reports the records that it has not stored when a power cut drops it.
                Outcome::NotWritten(Cause::Closed) | Outcome::Unknown(Cause::Closed) => {}
                Outcome::NotWritten(cause) | Outcome::Unknown(cause) => {
                    assert!(may_fail(number, cause), "{number} failed: {cause}");
                    excused.insert(number);
                }
            }
        }
        let synced = &self.0.borrow().synced;
        let lost =
            Vec::from_iter(synced.difference(&excused).filter(|number| delivered.binary_search(number).is_err()));
        assert!(lost.is_empty(), "{lost:?} were synced, and are lost");
        repeated.len()
    }
}
