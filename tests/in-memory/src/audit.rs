//! Holds what the application was told against what the cluster stored.

use crate::{
    faults::Log,
    journal::{Ending, Entry, Journal},
    message::Message,
    run::Run,
    setup::TOPICS,
};
use batchling::{Acks, Outcome, Record, partitioner::Route};
use batchling_testkit::StoredRecord;
use std::{collections::BTreeMap, fmt, ops::AddAssign, time::Duration};

/// How long a batch that is in flight at its expiry may be left to finish.
const IN_FLIGHT: Duration = Duration::from_secs(30);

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
    /// Runs that had more than five Produce requests in flight on a connection.
    wide: u64,
}

/// One copy of a record in a log.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Copy {
    log: usize,
    partition: u32,
    offset: u64,
}

/// Records whose order is promised: their log, their partition and, if that is all that is promised, their route.
type Sequence<'a> = (usize, u32, Option<&'a [u8]>);

impl Run {
    /// After a `sudden` end, records may have been cut short.
    pub fn audit(&self, sudden: bool) -> Totals {
        assert_eq!(self.cluster.violations(), [""; 0], "the producer broke the protocol");
        let (journal, setup) = (self.app.journal(), &self.app.setup);
        let logs: Vec<Log> =
            (self.damage.old_logs.iter().cloned()).chain((0..setup.topics).map(|it| self.log(it))).collect();
        let copies = self.find_copies(&logs, &journal);
        let forgot = self.cluster.producers_forgotten() > 0 || !self.damage.old_logs.is_empty();
        // A broker can write a batch whose outcome was unknown late, unless it knows that a later one has followed.
        let fenced = setup.idempotent && !forgot && !self.damage.lies && setup.lossless;

        let bytes_sent = self.simulation.stats().bytes_sent as u64;
        let mut totals = Totals { seeds: 1, faults: self.damage.faults, bytes_sent, ..Totals::default() };
        totals.wide = self.had_wide_window().into();
        assert!(totals.wide == 0 || setup.max_in_flight.is_none(), "a connection had too many requests in flight");
        let mut latest = BTreeMap::new();
        for (place, entry) in journal.entries.iter().enumerate() {
            self.check_cause(place, &journal, &copies, sudden);
            let copies = &copies[place];
            let repeated = self.check_repeats(place, copies, &logs);
            totals.repeated += u64::from(repeated);
            let mut placed = copies.first();
            match journal.outcome(place) {
                Outcome::Delivered(delivery) => {
                    totals.delivered += 1;
                    assert!(!repeated || delivery.may_repeat || self.damage.amnesia, "record {place} repeats unawares");
                    if setup.acks != Acks::None {
                        assert!(delivery.offset.is_some() || setup.idempotent, "record {place} has no offset");
                        placed = copies.iter().rfind(|copy| {
                            copy.partition == delivery.partition && delivery.offset.is_none_or(|it| it == copy.offset)
                        });
                        assert!(placed.is_some(), "record {place} is not at {delivery:?}, but at {copies:?}");
                    }
                }
                Outcome::NotWritten(cause) => {
                    totals.not_written += 1;
                    assert_eq!(copies, &[], "record {place} is in the log, though not written ({cause:?})");
                }
                Outcome::Unknown(_) => {
                    totals.unknown += 1;
                    let is_unsent = self.damage.unsent_from.is_some_and(|first| place >= first);
                    assert!(!is_unsent, "record {place} is unknown, though its request was never fully written");
                    placed = placed.filter(|_| fenced);
                }
            }
            if let Some(placed) = placed.filter(|_| setup.acks != Acks::None)
                && let Some(sequence) = self.sequence(&entry.message, placed)
            {
                // Of a record that was repeated, one copy is in order.
                let before = latest.entry(sequence).or_default();
                let beside = |copy: &&Copy| (copy.log, copy.partition) == (placed.log, placed.partition);
                let in_order = copies.iter().filter(beside).find(|copy| *before < Some(copy.offset));
                assert!(in_order.is_some(), "record {place} is out of order, at {copies:?}");
                *before = in_order.map(|copy| copy.offset);
            }
            if let (Some(expiry), Some(Ending { at, .. })) = (setup.expiry, entry.ending) {
                assert!(at - entry.accepted_at <= expiry + IN_FLIGHT, "record {place} outlived its expiry");
            }
        }
        let metrics = self.app.producer.metrics();
        let counted = [metrics.delivered, metrics.not_written, metrics.unknown].map(|volume| volume.records);
        assert_eq!((counted, metrics.pending()), ([totals.delivered, totals.not_written, totals.unknown], 0));
        if setup.bulk {
            let sizes = self.cluster.requests().into_iter().map(|it| it.bytes).chain(self.cluster.oversized_requests());
            assert!(sizes.max() <= Some(1_000_000), "a request on default settings is over 1,000,000 bytes");
        }
        totals
    }

    /// Requests that a broker takes up at the same moment were in flight together.
    fn had_wide_window(&self) -> bool {
        let answered = self.cluster.requests().into_iter().filter(|it| it.acks.is_some_and(|acks| acks != 0));
        let mut arrivals = Vec::from_iter(answered.map(|it| (it.connection, it.at)));
        arrivals.sort();
        arrivals.windows(6).any(|six| six[0] == six[5])
    }

    /// A log may hold a record twice only if its partition forgot the producer in between, or just before the first
    /// copy's batch, which it would otherwise have refused as out of sequence. Gives whether one does.
    fn check_repeats(&self, place: usize, copies: &[Copy], logs: &[Log]) -> bool {
        let setup = &self.app.setup;
        assert!(copies.len() < 2 || setup.idempotent || setup.retries != Some(0), "record {place} was retried");
        let mut repeats = copies.windows(2).map(|pair| (pair[0], pair[1])).filter(|(a, b)| a.log == b.log);
        let is_excused = |(first, second): (Copy, Copy)| {
            let forgettings = &logs[first.log].forgettings[first.partition as usize];
            let log = || logs[first.log].records.iter().filter(|it| it.partition as u32 == first.partition);
            let has_copy = |it: &StoredRecord| log().any(|later| later.offset > it.offset && later.value == it.value);
            let leads_to_first = |at| log().filter(|it| (at..first.offset as i64).contains(&it.offset)).all(has_copy);
            let is_between = |&at: &i64| at as u64 <= second.offset && leads_to_first(at);
            first.partition == second.partition && forgettings.iter().any(is_between)
        };
        let may_repeat = !setup.idempotent || self.damage.lies;
        assert!(may_repeat || repeats.clone().all(is_excused), "record {place} was repeated: {copies:?}");
        repeats.next().is_some()
    }

    /// Records that are routed again join a partition behind newer ones, so then only those of one route have an order.
    /// A key has none if its partition may also have changed in another way.
    fn sequence<'a>(&self, message: &'a Message, copy: &Copy) -> Option<Sequence<'a>> {
        let counts = &self.damage.counts[message.topic];
        let is_keyed = matches!(self.route(message), Route::Hash(_));
        let route = match message.partition {
            _ if counts.is_sorted() && self.app.setup.auto_create.is_none() || !self.was_deleted(message.topic) => None,
            Some(_) => None,
            None if is_keyed && counts.len() == 2 => Some(message.content.key()?),
            None => return None,
        };
        Some((copy.log, copy.partition, route))
    }

    /// The copies of each record, all of which must be as they were sent.
    fn find_copies(&self, logs: &[Log], journal: &Journal) -> Vec<Vec<Copy>> {
        let mut copies = vec![Vec::new(); journal.entries.len()];
        for (log, Log { topic, records, .. }) in logs.iter().enumerate() {
            for record in records {
                let StoredRecord { partition, offset, timestamp, .. } = *record;
                let place = journal.recognise(TOPICS[*topic], &record.clone().into());
                self.check_placing(place, &journal.entries[place], partition as u32, timestamp);
                copies[place].push(Copy { log, partition: partition as u32, offset: offset as u64 });
            }
        }
        copies
    }

    fn route(&self, message: &Message) -> Route {
        let keyed = message.content.key().map_or(Record::null(), |key| Record::null().key(key));
        message.partition.map_or((self.app.setup.partitioner)(&keyed), Route::Partition)
    }

    fn check_placing(&self, place: usize, entry: &Entry, partition: u32, timestamp: i64) {
        let message = &entry.message;
        let routed = match self.route(message) {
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
        self.wide += more.wide;
    }
}

impl fmt::Display for Totals {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { seeds, faults, bytes_sent, delivered, not_written, unknown, repeated, wide } = self;
        write!(
            f,
            "{seeds} seeds passed: {faults} faults, {bytes_sent} bytes sent; {delivered} records delivered, \
             {not_written} not written, {unknown} unknown; {repeated} repeated where that is allowed; \
             {wide} runs had over five requests in flight"
        )
    }
}
