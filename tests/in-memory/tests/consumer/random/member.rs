//! The applications that read the topic: a listener, a worker that takes batches, and one that acts on events.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use batchling::consumer::{Event, HandlerError, Listener, ListenerMemory, Retries, Stopper};
use batchling::{Cause, ErrorCode};
use batchling_testkit::Clock;
use embassy_futures::select::select;
use fastrand::Rng;

use super::setup::Setup;
use crate::*;

const ATTEMPTS: u32 = 3;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fate {
    Running,
    /// The application does not return from its next work for as long as this lasts. Its runner goes on.
    Hung,
    Closing,
    /// The application and its runner end without another word.
    Dead,
}

/// What the applications have stored.
#[derive(Default)]
pub struct Store {
    pub values: BTreeSet<String>,
    /// The offset that was stored last, for each partition.
    newest: BTreeMap<u32, u64>,
}

/// One run of an application.
#[derive(Clone)]
pub struct Member {
    pub seat: usize,
    pub fate: Rc<Watched<Fate>>,
    setup: Setup,
    store: Rc<RefCell<Store>>,
    /// What this run has stored. Only a rebalance may bring one of these back.
    written: Rc<RefCell<BTreeSet<String>>>,
    clock: Clock,
    pace: Duration,
}

/// A record's partition, offset and value.
type Row = (u32, u64, String);

fn row(record: Received<'_>) -> Row {
    (record.partition(), record.offset(), text(record))
}

impl Member {
    pub fn start(
        simulation: &Simulation,
        random: &mut Rng,
        setup: Setup,
        seat: usize,
        store: &Rc<RefCell<Store>>,
    ) -> Self {
        let (is_device, sockets) = (random.bool(), random.usize(1..=4));
        let capacity = if is_device {
            Capacity { sockets, ..DEVICE }
        } else {
            Capacity { buffer: 1024, ..Capacity::host(1 << 14) }
        };
        let (producer, mut runner) = simulation.producer_and_runner(config().request_timeout(ms(5000)), capacity);
        let (duplex, turn_taking) = (simulation.transport(), simulation.turn_taking_transport());
        let takes_turns = random.u8(..4) == 0;
        let running = async move {
            if takes_turns {
                runner.run_with(|| turn_taking.clone()).await
            } else {
                runner.run_with(|| duplex.clone()).await
            }
        };
        let (fate, clock) = (Rc::new(Watched::new(Fate::Running)), simulation.clock());
        let member =
            Self { seat, fate, setup, store: store.clone(), written: Rc::default(), clock, pace: ms(random.u64(..40)) };
        let (this, subscription) = (member.clone(), setup.subscription(random, seat, is_device));
        if random.bool() {
            let retries = Retries::new().attempts(ATTEMPTS);
            let mut listener = match is_device {
                true => Listener::new(&producer, subscription, retries, leak(ListenerMemory::<400, 4>::new())).unwrap(),
                false => simulation.listener(&producer, subscription, retries),
            };
            let stopper = listener.consumer().stopper();
            simulation.spawn(async move { this.live(running, stopper, this.listen(&mut listener)).await });
        } else {
            let takes_events = setup.is_group() && random.bool();
            let subscription = if takes_events { subscription.commit_interval(Duration::MAX) } else { subscription };
            let mut consumer = match is_device {
                true => Consumer::new(&producer, subscription, leak(ConsumerMemory::<400, 4>::new())).unwrap(),
                false => simulation.consumer(&producer, subscription),
            };
            let (stopper, size, linger) = (consumer.stopper(), random.usize(1..30), ms(random.u64(..3000)));
            simulation.spawn(async move {
                let working = async {
                    match takes_events {
                        true => this.act_on_events(&mut consumer, size).await,
                        false => this.take_batches(&mut consumer, size, linger).await,
                    }
                    this.check(consumer.close(MINUTE).await);
                };
                this.live(running, stopper, working).await;
            });
        }
        member
    }

    async fn live(&self, runner: impl Future, stopper: Stopper, application: impl Future) {
        let death = async {
            self.fate.until(|fate| matches!(fate, Fate::Closing | Fate::Dead)).await;
            if self.fate.get() == Fate::Closing {
                stopper.stop();
            }
            self.fate.until(|fate| fate == Fate::Dead).await;
        };
        select(select(runner, application), death).await;
        self.fate.set(Fate::Dead);
    }

    async fn listen(&self, listener: &mut Listener) {
        let mut attempts = BTreeMap::<String, u32>::new();
        let mut handler = async |record: Received<'_>| {
            let row = row(record);
            self.work(1).await;
            if !row.2.starts_with("bad") {
                self.write(row);
                return Ok(());
            }
            let count = attempts.entry(row.2).and_modify(|count| *count += 1).or_insert(1);
            // Only a rebalance or a crash may bring a record back.
            assert!(self.setup.is_group() || *count <= ATTEMPTS, "{record:?} came {count} times");
            Err(HandlerError::retry("it is bad"))
        };
        while let Err(error) = listener.run(&mut handler).await {
            if !matches!(error, Error::DeadLetter { .. }) {
                self.check_read(error);
            }
        }
        self.check(listener.close(MINUTE).await);
    }

    async fn take_batches(&self, consumer: &mut Consumer, size: usize, linger: Duration) {
        loop {
            match consumer.next_batch(size, linger).await {
                Ok(Some(batch)) => {
                    assert!((1..=size).contains(&batch.len()));
                    self.work(batch.len()).await;
                    // The records of a lost batch must come again, here or to another member.
                    if !batch.is_lost() {
                        batch.iter().for_each(|&record| self.write(row(record)));
                    }
                }
                Ok(None) => return,
                Err(error) => self.check_read(error),
            }
        }
    }

    /// Gathers records, and stores and commits them when it has enough, when none come, or when partitions go.
    async fn act_on_events(&self, consumer: &mut Consumer, size: usize) {
        let (mut assigned, mut gathered) = (BTreeSet::new(), Vec::new());
        loop {
            let event = consumer.next_event_within(ms(2000)).await;
            let is_last = matches!(event, Ok(None));
            let is_due = match event {
                Ok(Some(Event::Record(record))) => {
                    assert!(assigned.contains(&record.partition()), "{record:?} came from outside {assigned:?}");
                    gathered.push(row(record));
                    gathered.len() >= size
                }
                Ok(Some(Event::Assigned(partitions))) => {
                    assert!(partitions.iter().all(|(_, index)| assigned.insert(*index)), "{partitions:?} came twice");
                    false
                }
                Ok(Some(Event::Revoked(partitions))) => {
                    assert!(partitions.iter().all(|(_, index)| assigned.remove(index)), "{partitions:?} went twice");
                    true
                }
                Ok(Some(Event::Lost(partitions))) => {
                    assert!(!self.setup.is_clean, "{partitions:?} were lost");
                    assert_eq!(std::mem::take(&mut assigned), BTreeSet::from_iter(partitions.iter().map(|it| it.1)));
                    gathered.clear();
                    false
                }
                Ok(None) | Err(Error::TimedOut(_)) => true,
                Err(error) => {
                    self.check_read(error);
                    false
                }
            };
            if is_due {
                self.work(gathered.len()).await;
                gathered.drain(..).for_each(|row| self.write(row));
                self.check(consumer.commit(ms(15_000)).await);
            }
            if is_last {
                return;
            }
        }
    }

    async fn work(&self, records: usize) {
        self.clock.sleep(self.pace * records as u32).await;
        self.fate.until(|fate| fate != Fate::Hung).await;
    }

    fn write(&self, (partition, offset, value): Row) {
        assert!(!value.starts_with("aborted"), "{value} was handed over");
        let mut store = self.store.borrow_mut();
        let newest = store.newest.insert(partition, offset);
        assert!(!self.setup.is_clean || newest < Some(offset), "{value} at {offset} was stored after {newest:?}");
        let is_new_here = self.written.borrow_mut().insert(value.clone());
        assert!(is_new_here || self.setup.is_group(), "{value} came twice");
        store.values.insert(value);
    }

    /// Only a static member's past, or its own join that was held up, may keep it from reading.
    fn check_read(&self, error: Error) {
        let has_rival = [ErrorCode::FENCED_INSTANCE_ID, ErrorCode::UNRELEASED_INSTANCE_ID]
            .map(|code| Error::Unavailable(Cause::Broker(code)));
        assert!(!self.setup.is_clean && self.setup.has_static_members && has_rival.contains(&error), "{error}");
    }

    /// Checks the result of a commit or a close.
    fn check(&self, result: Result<(), Error>) {
        let may_fail = !self.setup.is_clean;
        assert!(
            result.is_ok() || may_fail && matches!(result, Err(Error::NotCommitted(_) | Error::TimedOut(_))),
            "{result:?}"
        );
    }
}
