//! The tasks that use the producer, in every way that they may.

use crate::{
    dice::Dice,
    journal::{Entry, Journal},
    message::Message,
    refusals::Refusals,
    setup::{Setup, TOPICS},
    waiting::Waiting,
};
use batchling::{Cause, Error, Outcome, Producer, Receipt, Size, Timestamp, Trouble};
use batchling_testkit::Clock;
use embassy_futures::poll_once;
use std::{
    cell::{Cell, RefCell},
    collections::{BTreeMap, BTreeSet},
    fmt,
    sync::{Arc, Mutex, MutexGuard},
    time::Duration,
};

/// How long the runner lets a stream take to close.
pub const CLOSING: Duration = Duration::from_secs(1);

/// How long a send may wait for room.
#[derive(Clone, Copy)]
pub enum Manner {
    AtOnce,
    Within(Duration),
    Patiently,
}

/// The interrupts that are still to come. They are spread over time, or all would strike the first turn.
pub struct Interrupts {
    pub left: usize,
    dice: Dice,
    /// The time of the latest, and how many there have been at that time.
    latest: (Duration, usize),
    /// Small records for the first topic, of which one is sent at about every other chance.
    pub at_every_other_lock: usize,
}

impl Interrupts {
    const AT_ONE_TIME: usize = 5;

    pub fn new(mut dice: Dice) -> Self {
        // Some runs have them from the start, when the first metadata comes.
        Self { left: dice.pick(&[0, 30]), dice, latest: (Duration::ZERO, 0), at_every_other_lock: 0 }
    }

    fn strikes(&mut self, now: Duration) -> bool {
        let so_far = if self.latest.0 == now { self.latest.1 } else { 0 };
        let strikes = so_far < Self::AT_ONE_TIME && self.dice.one_in(6);
        if strikes {
            (self.left, self.latest) = (self.left - 1, (now, so_far + 1));
        }
        strikes
    }
}

/// All that the tasks of one run share.
pub struct Application {
    pub setup: Setup,
    pub producer: Producer,
    pub clock: Clock,
    /// The true time when the clock read zero.
    pub origin_millis: u64,
    pub journal: Arc<Mutex<Journal>>,
    /// Each topic's partitions at the start. Records name these, and in a harsh run one more.
    pub partitions: Vec<i32>,
    pub knows_time: Cell<bool>,
    pub tasks: RefCell<Vec<&'static str>>,
    pub interrupts: RefCell<Interrupts>,
    pub refusals: RefCell<Refusals>,
    pub waiting: Waiting,
    pub verbose: bool,
}

impl Application {
    pub fn journal(&self) -> MutexGuard<'_, Journal> {
        self.journal.lock().expect("an earlier check failed")
    }

    pub fn note(&self, event: fmt::Arguments<'_>) {
        if self.verbose {
            println!("{:>10} {event}", self.clock.elapsed().as_millis());
        }
    }

    /// Sends a few records, and then awaits or drops their receipts.
    pub async fn send_burst(&self, mut dice: Dice) {
        let (tracks, pace) = (dice.one_in(3), dice.pick(&[0, 0, 3, 100]));
        let mut receipts = Vec::new();
        for _ in 0..dice.scaled(1, 64) {
            let message = self.message(&mut dice);
            let tracked = tracks && dice.one_in(2);
            let patience = dice.one_in(5).then(|| dice.millis(0, 2000));
            let manners = [Manner::AtOnce, Manner::Within(dice.millis(0, 2000)), Manner::Patiently, Manner::Patiently];
            let sending = self.send(message, tracked, dice.pick(&manners));
            let sent = match patience {
                Some(patience) => self.clock.timeout(patience, sending).await.flatten(),
                None => sending.await,
            };
            if let Some((place, Some(receipt))) = sent
                && !dice.one_in(4)
            {
                receipts.push((place, receipt));
            }
            self.clock.sleep(dice.millis(0, pace)).await;
        }
        for (place, receipt) in receipts {
            self.await_receipt(place, receipt, &mut dice).await;
        }
    }

    /// Awaits a receipt within a limit. After a timeout or a refusal, it may await it again without one.
    pub async fn await_receipt(&self, place: usize, mut receipt: Receipt, dice: &mut Dice) {
        let (limit, began) = (dice.millis(0, 5000), self.clock.elapsed());
        let (topic, mut since) = {
            let entry = &self.journal().entries[place];
            (entry.message.topic, entry.accepted_at)
        };
        let mut result = receipt.within(limit).await;
        loop {
            match result {
                Err(Error::TimedOut(_)) => self.check_timeout(began, limit),
                Err(Error::Kept(trouble)) => {
                    self.check_kept(trouble, &[topic].into(), since);
                    since = self.clock.elapsed();
                }
                _ => return assert_eq!(result, self.journal().outcome(place).into_result(), "receipt {place}"),
            }
            if dice.one_in(2) {
                return;
            }
            result = (&mut receipt).await;
        }
    }

    /// Perhaps sends a few records, or begins a flush, in the middle of the runner's work.
    pub fn interrupt(&self) {
        let interrupts = &mut *self.interrupts.borrow_mut();
        if interrupts.at_every_other_lock > 0 && interrupts.dice.one_in(2) {
            interrupts.at_every_other_lock -= 1;
            let message = Message::plain(self.journal().next_id(), 0, 4, &self.setup);
            _ = poll_once(self.send(message, false, Manner::AtOnce));
        }
        if interrupts.left == 0 || !interrupts.strikes(self.clock.elapsed()) {
            return;
        }
        self.note(format_args!("interrupt"));
        for _ in 0..interrupts.dice.scaled(1, 8) {
            match interrupts.dice.below(16) {
                0 => _ = poll_once(self.flush(Duration::MAX)),
                kind => _ = poll_once(self.send(self.message(&mut interrupts.dice), kind == 1, Manner::AtOnce)),
            }
        }
    }

    pub fn message(&self, dice: &mut Dice) -> Message {
        Message::random(self.journal().next_id(), &self.setup, &self.partitions, self.wall_time(), dice)
    }

    /// Gives the record's place in the journal, if it is accepted.
    pub async fn send(&self, message: Message, tracked: bool, manner: Manner) -> Option<(usize, Option<Receipt>)> {
        let topic = self.producer.topic(TOPICS[message.topic]);
        // An interrupt can come while the runner is looking at the very topics that could be forgotten.
        let may_lack_place = self.setup.forgets && matches!(manner, Manner::AtOnce);
        let topic = topic
            .inspect_err(|error| match error {
                Error::TooSmall { size: Size::Topics, .. } if may_lack_place => {}
                _ => assert_eq!(*error, Error::Closed),
            })
            .ok()?;
        let topic = if let Manner::Within(limit) = manner { topic.within(limit) } else { topic };
        let (began, wall_time) = (self.clock.elapsed(), (self.wall_time(), self.knows_time.get()));
        let headers = message.headers();
        let fields = message.fields();
        let (id, record) = (message.content.id(), message.record(&fields, &headers));
        if !matches!(manner, Manner::AtOnce) {
            let (size, name) = (message.content.size(), TOPICS[message.topic]);
            self.note(format_args!("send id {id} ({size} bytes, tracked: {tracked}) to {name}"));
        }
        let result = match (manner, tracked) {
            (Manner::AtOnce, false) => topic.try_send(record).map(|()| None),
            (Manner::AtOnce, true) => topic.try_send_tracked(record).map(Some),
            (_, false) => self.waiting.watch(message.topic, id, topic.send(record)).await.map(|()| None),
            (_, true) => self.waiting.watch(message.topic, id, topic.send_tracked(record)).await.map(Some),
        };
        match result {
            Ok(receipt) => {
                let (size, topic) = (message.content.size(), message.topic);
                let entry = Entry { message, accepted_at: self.clock.elapsed(), wall_time, ending: None };
                let place = self.journal().accept(entry);
                self.note(format_args!("accepted record {place} (id {id}, {size} bytes) for {}", TOPICS[topic]));
                return Some((place, receipt));
            }
            Err(Error::Full) if matches!(manner, Manner::AtOnce) => {}
            Err(Error::TimedOut(_)) if let Manner::Within(limit) = manner => self.check_timeout(began, limit),
            Err(Error::TooLarge { size, limit, .. }) => assert!(size > limit && size < message.content.size() + 100),
            Err(Error::NoSuchPartition { partition, .. }) => assert_eq!(Some(partition), message.partition),
            Err(Error::TooSmall { size: Size::Waits, .. }) if tracked => {}
            Err(Error::Rejected(_)) if self.setup.intercepted => {}
            Err(Error::Closed) => {}
            Err(error) => panic!("a send failed with {error:?}"),
        }
        None
    }

    /// Gives whether the flush finished.
    pub async fn flush(&self, limit: Duration) -> bool {
        let (mark, began) = (self.journal().begin_flush(), self.clock.elapsed());
        // A flush waits for whole batches, and so for later records that have joined an earlier one.
        let awaited = self.journal().unsettled_topics(&mark);
        self.note(format_args!("flush within {limit:?}"));
        match self.producer.flush(limit).await {
            Ok(()) => self.journal().end_flush(&mark, None),
            Err(Error::Undelivered(failures)) => self.journal().end_flush(&mark, Some(failures)),
            Err(Error::TimedOut(trouble)) => {
                self.note(format_args!("the flush timed out: {trouble:?}"));
                self.check_timeout(began, limit);
                return false;
            }
            Err(Error::Kept(trouble)) => {
                let topics = self.journal().unsettled_topics(&mark);
                self.check_kept(trouble, &awaited, began);
                let is_refused = |&topic: &usize| self.refusals.borrow().causes(Some(topic), began).next().is_some();
                assert!(topics.iter().all(is_refused), "a flush did not wait for a topic that nobody refused");
                return false;
            }
            Err(error) => panic!("a flush failed with {error:?}"),
        }
        true
    }

    /// Has the producer forget its idle topics, by naming others.
    pub fn name_other_topics(&self, dice: &mut Dice) {
        self.note(format_args!("other topics are named"));
        for _ in 0..dice.scaled(1, 4) {
            _ = self.producer.topic(&format!("other-{}", dice.below(1000)));
        }
    }

    pub async fn count_partitions(&self, topic: usize, limit: Duration) {
        let (Ok(handle), began) = (self.producer.topic(TOPICS[topic]), self.clock.elapsed()) else { return };
        match handle.partitions(limit).await {
            Ok(count) => assert!(count > 0),
            Err(Error::TimedOut(_)) => self.check_timeout(began, limit),
            Err(Error::Unavailable(cause)) if self.refusals.borrow().explain(cause, Some(topic), Duration::ZERO) => {}
            Err(Error::Closed) => {}
            Err(error) => panic!("asking for partitions failed with {error:?}"),
        }
    }

    /// Closes the producer, and checks what it hands back. Records that were routed again, as their topic
    /// `was_deleted`, are in no order.
    pub async fn close(&self, limit: Duration, was_deleted: impl Fn(usize) -> bool) {
        let (mark, began) = (self.journal().begin_flush(), self.clock.elapsed());
        self.note(format_args!("close within {limit:?}"));
        self.journal().closing = true;
        let undelivered = self.producer.close(limit).await.err();
        assert!(self.clock.elapsed() <= began + limit + CLOSING, "a close overran its limit");
        let mut journal = self.journal();
        journal.end_flush(&mark, undelivered.as_ref().map(|undelivered| undelivered.failures()));

        let (mut handed_back, mut latest) = (Vec::new(), BTreeMap::new());
        for batch in undelivered.iter().flat_map(|undelivered| undelivered.batches()) {
            for record in batch.records() {
                let place = journal.recognise(batch.topic(), &record.into());
                assert_eq!(record.outcome(), journal.outcome(place));
                let Message { topic, partition: named, .. } = journal.entries[place].message;
                if named.is_some() || !was_deleted(topic) {
                    let lane = (topic, batch.partition().or(named));
                    assert!(latest.insert(lane, place) < Some(place), "record {place} was handed back out of order");
                }
                handed_back.push(place);
            }
        }
        handed_back.sort_unstable();
        let cut_short = |&place: &usize| {
            matches!(journal.outcome(place), Outcome::NotWritten(Cause::Closed) | Outcome::Unknown(Cause::Closed))
        };
        let expected: Vec<usize> = (0..journal.entries.len()).filter(cut_short).collect();
        assert_eq!(handed_back, expected, "a close must hand back the records that it cut short");
    }

    fn wall_time(&self) -> Timestamp {
        Timestamp::from_unix_millis(self.origin_millis + self.clock.elapsed().as_millis() as u64)
    }

    /// A wait for records of these `topics` has ended with `Kept`. One of them must have been refused `since` then.
    fn check_kept(&self, trouble: Trouble, topics: &BTreeSet<usize>, since: Duration) {
        self.note(format_args!("kept: {trouble:?}"));
        let named = trouble.topic().map(|name| TOPICS.iter().position(|&topic| topic == name).expect("a topic"));
        let is_awaited = named.map_or(!topics.is_empty(), |topic| topics.contains(&topic));
        assert!(is_awaited, "a wait for records of the topics {topics:?} ended with {trouble:?}");
        let is_real = self.refusals.borrow().explain(trouble.cause(), named, since);
        assert!(is_real, "no refusal since {since:?} explains {trouble:?}");
    }

    fn check_timeout(&self, began: Duration, limit: Duration) {
        assert_eq!(self.clock.elapsed() - began, limit, "a wait did not end at its limit");
    }
}
