//! Holds what the application was told against what the cluster stored.

use crate::{
    application::CLOSING,
    journal::{Ending, Entry, Journal},
    run::Run,
    setup::TOPICS,
};
use batchling::{Acks, Cause, ErrorCode, Outcome, Record, WhenFull, partitioner::Route};
use batchling_testkit::StoredRecord;
use std::{collections::BTreeMap, fmt, ops::AddAssign, time::Duration};

/// What some runs have done, to show that they were not idle.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Totals {
    seeds: u64,
    faults: u64,
    bytes_sent: u64,
    pub delivered: u64,
    pub not_written: u64,
    pub unknown: u64,
    repeated: u64,
}

/// One copy of a record in a log. A topic that is made again has a new log.
#[derive(Clone, Copy, Debug, PartialEq)]
struct Copy {
    log: usize,
    partition: u32,
    offset: u64,
}

impl Run {
    /// After a `sudden` end, records may have been cut short.
    pub fn audit(&self, sudden: bool) -> Totals {
        assert_eq!(self.cluster.violations(), [""; 0], "the producer broke the protocol");
        let (journal, setup) = (self.app.journal(), &self.app.setup);
        let copies = self.find_copies(&journal);
        let outcomes: Vec<Outcome> = (0..copies.len()).map(|place| journal.outcome(place)).collect();
        // A failure makes the producer renumber what follows, which a request that was held up can then repeat.
        let gaps = outcomes.iter().any(|outcome| matches!(outcome, Outcome::Unknown(cause) if *cause != Cause::Closed));
        let forgot = self.cluster.producers_forgotten() > 0 || !self.damage.old_logs.is_empty();
        let exactly_once = setup.idempotent && !forgot && !gaps && !self.damage.refusals;

        let bytes_sent = self.simulation.stats().bytes_sent as u64;
        let mut totals = Totals { seeds: 1, faults: self.damage.faults, bytes_sent, ..Totals::default() };
        let mut latest = BTreeMap::new();
        for (place, (entry, copies)) in journal.entries.iter().zip(&copies).enumerate() {
            let repeated = copies.windows(2).any(|pair| pair[0].log == pair[1].log);
            assert!(!repeated || !exactly_once, "record {place} was repeated: {copies:?}");
            assert!(copies.len() < 2 || setup.idempotent || setup.retries != Some(0), "record {place} was retried");
            totals.repeated += u64::from(repeated);
            let mut placed = copies.first();
            match outcomes[place] {
                Outcome::Delivered(delivery) => {
                    totals.delivered += 1;
                    assert!(!repeated || delivery.may_repeat || self.damage.amnesia, "record {place} repeats unawares");
                    if setup.acks != Acks::None {
                        let reported = (delivery.partition, delivery.offset);
                        placed = copies.iter().rfind(|copy| (copy.partition, Some(copy.offset)) == reported);
                        assert!(placed.is_some(), "record {place} is not at {delivery:?}, but at {copies:?}");
                    }
                }
                Outcome::NotWritten(cause) => {
                    totals.not_written += 1;
                    assert_eq!(copies, &[], "record {place} is in the log, though not written ({cause:?})");
                    self.check_cause(place, entry, cause, sudden);
                }
                Outcome::Unknown(cause) => {
                    totals.unknown += 1;
                    placed = placed.filter(|_| exactly_once);
                    self.check_cause(place, entry, cause, sudden);
                }
            }
            if let Some(placed) = placed.filter(|_| setup.acks != Acks::None) {
                // Of a record that was repeated, one copy is in order.
                let before = latest.entry((placed.log, placed.partition)).or_default();
                let in_order = copies.iter().find(|copy| copy.log == placed.log && *before < Some(copy.offset));
                assert!(in_order.is_some(), "record {place} is out of order, at {copies:?}");
                *before = in_order.map(|copy| copy.offset);
            }
            if let (Some(expiry), Some(Ending { at, .. })) = (setup.expiry, entry.ending) {
                assert!(at - entry.accepted_at <= expiry + CLOSING, "record {place} outlived its expiry");
            }
        }
        let metrics = self.app.producer.metrics();
        let counted = [metrics.delivered, metrics.not_written, metrics.unknown].map(|volume| volume.records);
        assert_eq!((counted, metrics.pending()), ([totals.delivered, totals.not_written, totals.unknown], 0));
        totals
    }

    /// The copies of each record, all of which must be as they were sent.
    fn find_copies(&self, journal: &Journal) -> Vec<Vec<Copy>> {
        let live = (0..self.app.setup.topics).filter(|&topic| self.damage.partitions[topic] > 0);
        let live = live.map(|topic| (topic, self.cluster.records(TOPICS[topic])));
        let mut copies = vec![Vec::new(); journal.entries.len()];
        for (log, (topic, records)) in self.damage.old_logs.iter().cloned().chain(live).enumerate() {
            for record in records {
                let StoredRecord { partition, offset, timestamp, .. } = record;
                let place = journal.recognise(TOPICS[topic], &record.into());
                self.check_placing(place, &journal.entries[place], partition as u32, timestamp);
                copies[place].push(Copy { log, partition: partition as u32, offset: offset as u64 });
            }
        }
        copies
    }

    fn check_placing(&self, place: usize, entry: &Entry, partition: u32, timestamp: i64) {
        let message = &entry.message;
        let keyed = message.content.key().map_or(Record::null(), |key| Record::null().key(key));
        let routed = match message.partition.map_or((self.app.setup.partitioner)(&keyed), Route::Partition) {
            Route::Partition(named) => named == partition,
            Route::Hash(hash) => self.damage.counts[message.topic].iter().any(|&n| hash % n as u32 == partition),
            Route::RoundRobin | Route::Sticky => true,
        };
        assert!(routed, "record {place} does not belong in partition {partition}");

        let (sent_at, time_was_known) = entry.wall_time;
        let true_time = message.timestamp.unwrap_or(sent_at).as_unix_millis() as i64;
        let may_lack_time = message.timestamp.is_none() && !time_was_known;
        assert!(timestamp == true_time || timestamp == -1 && may_lack_time, "record {place} has time {timestamp}");
    }

    /// A record may fail only for a reason that this run has given it.
    fn check_cause(&self, place: usize, entry: &Entry, cause: Cause, sudden: bool) {
        let (setup, damage) = (&self.app.setup, &self.damage);
        let age = entry.ending.map(|ending| ending.at - entry.accepted_at);
        let topic_lacking = !damage.old_logs.is_empty()
            || entry.message.partition.unwrap_or(0) as i32 >= self.app.partitions[entry.message.topic];
        let justified = match cause {
            Cause::Closed => sudden,
            // A later batch got through, and by the time that this one was tried again the broker had forgotten both.
            Cause::Broker(ErrorCode::OUT_OF_ORDER_SEQUENCE_NUMBER) if age > Some(Duration::from_secs(23 * 3600)) => {
                true
            }
            _ if setup.lossless => false,
            Cause::Expired => setup.expiry.is_some_and(|expiry| age >= Some(expiry * 7 / 8)),
            Cause::Dropped => setup.when_full == WhenFull::DropOldest,
            Cause::Broker(ErrorCode::MESSAGE_TOO_LARGE) => entry.message.content.size() + 90 > setup.max_message_bytes,
            _ if setup.retries.is_some() => true,
            Cause::Broker(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION) => topic_lacking || damage.refusals,
            Cause::Broker(ErrorCode::OUT_OF_ORDER_SEQUENCE_NUMBER) => damage.amnesia || !damage.old_logs.is_empty(),
            Cause::Broker(_) => damage.refusals,
            _ => false,
        };
        assert!(justified, "record {place} failed with {cause:?} at an age of {age:?}");
    }
}

impl AddAssign for Totals {
    fn add_assign(&mut self, more: Self) {
        self.seeds += more.seeds;
        self.faults += more.faults;
        self.bytes_sent += more.bytes_sent;
        self.delivered += more.delivered;
        self.not_written += more.not_written;
        self.unknown += more.unknown;
        self.repeated += more.repeated;
    }
}

impl fmt::Display for Totals {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { seeds, faults, bytes_sent, delivered, not_written, unknown, repeated } = self;
        write!(
            f,
            "{seeds} seeds passed: {faults} faults, {bytes_sent} bytes sent; {delivered} records delivered, \
             {not_written} not written, {unknown} unknown; {repeated} repeated where that is allowed"
        )
    }
}
