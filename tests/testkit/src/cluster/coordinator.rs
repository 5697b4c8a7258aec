//! The transaction coordinator, with Kafka's states and its answers in both dialects.

use kafka_protocol::ResponseError::{
    self, ConcurrentTransactions, InvalidProducerIdMapping, InvalidTransactionTimeout, InvalidTxnState, ProducerFenced,
};
use std::{
    collections::{BTreeMap, BTreeSet},
    mem,
    time::{Duration, SystemTime},
};

/// Kafka's defaults of `transaction.max.timeout.ms` and `transactional.id.expiration.ms`.
const MAX_TIMEOUT: Duration = Duration::from_secs(15 * 60);
const ID_EXPIRY: Duration = Duration::from_secs(7 * 24 * 60 * 60);

/// The highest epoch that a producer gets. The one above it is for markers.
const LAST_EPOCH: i16 = i16::MAX - 1;

/// Ids pass 32 bits, and differ from those of producers that have no transactions.
const FIRST_ID: i64 = 1 << 40;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Producer {
    pub id: i64,
    pub epoch: i16,
}

/// What a transaction has written to.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Participant {
    Partition(String, i32),
    Group(String),
}

/// The end of a transaction, for its participants to take in.
pub(crate) struct Marker {
    pub producer: Producer,
    pub commits: bool,
    pub participants: BTreeSet<Participant>,
}

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    Empty,
    Ongoing,
    /// The markers are being written.
    Preparing {
        commits: bool,
        marked: Producer,
    },
    Complete {
        commits: bool,
    },
}

struct Transaction {
    producer: Producer,
    /// What the request named that last raised the epoch. A repeat of that request gets the same answer.
    previous: Option<Producer>,
    phase: Phase,
    /// When the phase began.
    since: SystemTime,
    timeout: Duration,
    participants: BTreeSet<Participant>,
}

pub(crate) struct Coordinator {
    pub broker: i32,
    /// The level of `transaction.version`.
    pub level: i16,
    pub marker_delay: Duration,
    transactions: BTreeMap<String, Transaction>,
    ids: i64,
}

impl Default for Coordinator {
    fn default() -> Self {
        Self { broker: 1, level: 2, marker_delay: Duration::ZERO, transactions: BTreeMap::new(), ids: 0 }
    }
}

impl Transaction {
    fn enter(&mut self, phase: Phase, now: SystemTime) {
        (self.phase, self.since) = (phase, now);
    }

    /// Raises the epoch or, after the last, takes the next of the `ids`. Gives what the old id's markers carry.
    fn bump(&mut self, ids: &mut i64, previous: Option<Producer>) -> Producer {
        let marked = Producer { epoch: self.producer.epoch + 1, ..self.producer };
        self.producer = if marked.epoch > LAST_EPOCH { new_producer(ids, 0) } else { marked };
        self.previous = previous;
        marked
    }

    /// Aborts under a higher epoch. Only at level 2 can the producer then learn that epoch.
    fn fence(&mut self, ids: &mut i64, level: i16, now: SystemTime) {
        let marked = self.bump(ids, (level >= 2).then_some(self.producer));
        self.enter(Phase::Preparing { commits: false, marked }, now);
    }

    fn check(&self, producer: Producer) -> Result<(), ResponseError> {
        match producer {
            _ if producer.id != self.producer.id => Err(InvalidProducerIdMapping),
            _ if producer.epoch != self.producer.epoch => Err(ProducerFenced),
            _ => Ok(()),
        }
    }

    fn check_idle(&self) -> Result<(), ResponseError> {
        if matches!(self.phase, Phase::Preparing { .. }) { Err(ConcurrentTransactions) } else { Ok(()) }
    }
}

impl Coordinator {
    /// Aborts what has timed out, and forgets idle ids. Gives the markers that are due.
    pub fn advance(&mut self, now: SystemTime) -> Vec<Marker> {
        let mut markers = Vec::new();
        self.transactions.retain(|_, transaction| {
            if transaction.phase == Phase::Ongoing && transaction.since + transaction.timeout <= now {
                transaction.fence(&mut self.ids, self.level, transaction.since + transaction.timeout);
            }
            if let Phase::Preparing { commits, marked } = transaction.phase
                && transaction.since + self.marker_delay <= now
            {
                transaction.phase = Phase::Complete { commits };
                markers.push(Marker {
                    producer: marked,
                    commits,
                    participants: mem::take(&mut transaction.participants),
                });
            }
            now < transaction.since + ID_EXPIRY
        });
        markers
    }

    pub fn is_empty(&self) -> bool {
        self.transactions.is_empty()
    }

    /// Forgets every id that has no transaction under way.
    pub fn expire_ids(&mut self) {
        self.transactions.retain(|_, it| matches!(it.phase, Phase::Ongoing | Phase::Preparing { .. }));
    }

    /// InitProducerId. A producer that starts has no `expected` id.
    pub fn init(
        &mut self,
        name: &str,
        expected: Option<Producer>,
        timeout: Duration,
        first_epoch: i16,
        now: SystemTime,
    ) -> Result<Producer, ResponseError> {
        if timeout.is_zero() || timeout > MAX_TIMEOUT {
            return Err(InvalidTransactionTimeout);
        }
        let Some(transaction) = self.transactions.get_mut(name) else {
            let (producer, participants) = (new_producer(&mut self.ids, first_epoch.min(LAST_EPOCH)), BTreeSet::new());
            let new =
                Transaction { producer, previous: expected, phase: Phase::Empty, since: now, timeout, participants };
            self.transactions.insert(name.into(), new);
            return Ok(producer);
        };
        let is_repeat = expected.is_some() && expected == transaction.previous;
        if !is_repeat && expected.is_some_and(|it| it.id != transaction.producer.id) {
            return Err(ProducerFenced);
        }
        // Like Kafka, it ends an open transaction before it looks at the epoch.
        if transaction.phase == Phase::Ongoing {
            transaction.fence(&mut self.ids, self.level, now);
        }
        transaction.check_idle()?;
        if !is_repeat {
            expected.map_or(Ok(()), |expected| transaction.check(expected))?;
            transaction.bump(&mut self.ids, expected);
        }
        transaction.timeout = timeout;
        transaction.enter(Phase::Empty, now);
        Ok(transaction.producer)
    }

    /// Adds to the transaction, which this opens if none is open.
    pub fn add(
        &mut self,
        name: &str,
        producer: Producer,
        participants: impl IntoIterator<Item = Participant>,
        now: SystemTime,
    ) -> Result<(), ResponseError> {
        let transaction = self.transactions.get_mut(name).ok_or(InvalidProducerIdMapping)?;
        transaction.check(producer)?;
        transaction.check_idle()?;
        if transaction.phase != Phase::Ongoing {
            transaction.enter(Phase::Ongoing, now);
        }
        transaction.participants.extend(participants);
        Ok(())
    }

    /// Whether `participant` has been added to the open transaction.
    pub fn verify(&self, name: &str, producer: Producer, participant: &Participant) -> Result<(), ResponseError> {
        let transaction = self.transactions.get(name).ok_or(InvalidProducerIdMapping)?;
        transaction.check(producer)?;
        transaction.check_idle()?;
        transaction.participants.contains(participant).then_some(()).ok_or(InvalidTxnState)
    }

    /// EndTxn. In the second dialect it `bumps` the epoch. Gives what the next transaction runs under.
    pub fn end(
        &mut self,
        name: &str,
        producer: Producer,
        commits: bool,
        bumps: bool,
        now: SystemTime,
    ) -> Result<Producer, ResponseError> {
        let transaction = self.transactions.get_mut(name).ok_or(InvalidProducerIdMapping)?;
        let has_ended = matches!(transaction.phase, Phase::Preparing { .. } | Phase::Complete { .. });
        let is_repeat = has_ended && (!bumps || transaction.previous == Some(producer));
        if !(bumps && is_repeat) {
            transaction.check(producer)?;
        }
        match transaction.phase {
            Phase::Complete { commits: committed } if is_repeat && committed == commits => {}
            Phase::Preparing { commits: committed, .. } if is_repeat && committed == commits => {
                return Err(ConcurrentTransactions);
            }
            _ if is_repeat => return Err(InvalidTxnState),
            Phase::Preparing { .. } => return Err(ProducerFenced),
            Phase::Empty | Phase::Complete { .. } if commits || !bumps => return Err(InvalidTxnState),
            _ => {
                let marked = if bumps { transaction.bump(&mut self.ids, Some(producer)) } else { producer };
                transaction.enter(Phase::Preparing { commits, marked }, now);
            }
        }
        Ok(transaction.producer)
    }

    /// Whether a transaction of this id is open, or its markers are unwritten.
    pub fn is_under_way(&self, name: &str) -> bool {
        self.transactions.get(name).is_some_and(|it| matches!(it.phase, Phase::Ongoing | Phase::Preparing { .. }))
    }
}

fn new_producer(ids: &mut i64, epoch: i16) -> Producer {
    *ids += 1;
    Producer { id: FIRST_ID + *ids, epoch }
}
