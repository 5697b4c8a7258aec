//! Listeners with and without workers under random failures, rebalances, lost links and crashes.
//! `BATCHLING_SEEDS=FIRST..END` picks the runs.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use batchling::Capacity;
use batchling::consumer::{Assignor, GroupProtocol};
use embassy_futures::select::{Either, select};
use fastrand::Rng;

use super::workers::run_on;
use super::*;

const ATTEMPTS: u32 = 3;
const MAX_DELAY_MS: u64 = 8000;
/// A "large" record fits this, and its dead letter does not.
const MAX_MESSAGE_BYTES: usize = 900;

/// What the handlers of all members have done.
#[derive(Default)]
struct Outcomes {
    /// For each partition, the records on which no handler has yet made a last attempt.
    open: BTreeMap<u32, BTreeSet<u64>>,
    handled: BTreeSet<String>,
    /// Static memory keeps no copy of a record. If the partition goes before the dead letter is sent, the record comes
    /// to a handler again.
    given_up_on_device: BTreeSet<(u32, u64)>,
    /// How many handlers are at work in each partition.
    running: BTreeMap<u32, u32>,
}

/// What the test can do to a member.
#[derive(Clone, Copy, PartialEq)]
enum Order {
    Run,
    /// Drop the run's future, and run again.
    Cancel,
    Close,
    Crash,
}

struct Handler {
    outcomes: Rc<RefCell<Outcomes>>,
    clock: batchling_testkit::Clock,
    random: RefCell<Rng>,
    max_pace: u64,
    is_device: bool,
    is_calm: bool,
    /// For each partition, this member's last failure and its attempt.
    failures: RefCell<BTreeMap<u32, (u64, u32)>>,
    /// For each partition, the last record on which this member has given up, if it is a device.
    given_up: RefCell<BTreeMap<u32, u64>>,
    running: RefCell<BTreeSet<u32>>,
}

/// A call of the handler, which may be cancelled.
struct Call<'a>(&'a Handler, u32);

impl Drop for Call<'_> {
    fn drop(&mut self) {
        self.0.running.borrow_mut().remove(&self.1);
        *self.0.outcomes.borrow_mut().running.entry(self.1).or_default() -= 1;
    }
}

impl Handler {
    fn begin(&self, record: Received<'_>) -> Call<'_> {
        let (partition, offset, outcomes) = (record.partition(), record.offset(), &mut *self.outcomes.borrow_mut());
        assert!(self.running.borrow_mut().insert(partition), "{record:?} ran beside another of its partition");
        let running = *outcomes.running.entry(partition).and_modify(|count| *count += 1).or_insert(1);
        if self.is_calm && outcomes.given_up_on_device.remove(&(partition, offset)) {
            // The record's attempts start again.
            outcomes.open.get_mut(&partition).unwrap().insert(offset);
        }
        // A device that gets a partition back sends the letter that it owes, though another member has begun the record again.
        if let Some(owed) = self.given_up.borrow_mut().remove(&partition).filter(|&owed| owed < offset) {
            outcomes.open.get_mut(&partition).unwrap().remove(&owed);
        }
        let first_open = outcomes.open[&partition].first();
        assert!(first_open.is_none_or(|&first| offset <= first), "{record:?} came before {first_open:?}");
        if self.is_calm {
            assert_eq!((first_open, running), (Some(&offset), 1), "{record:?} was repeated");
        }
        // A count starts again only if a rebalance or a crash has brought other records in between.
        let failures = self.failures.borrow().get(&partition).filter(|last| last.0 == offset).map_or(0, |last| last.1);
        let is_counted = record.attempt() == failures + 1 || !self.is_calm && record.attempt() <= failures;
        assert!(is_counted, "{record:?} is at attempt {} after {failures}", record.attempt());
        Call(self, partition)
    }

    async fn handle(&self, record: Received<'_>) -> Result<(), HandlerError> {
        let _call = self.begin(record);
        let pace = self.random.borrow_mut().u64(..=self.max_pace);
        if pace > 0 {
            self.clock.sleep(ms(pace)).await;
        }
        let (value, outcomes) = (text(record), &mut *self.outcomes.borrow_mut());
        let (result, is_last) = match value.split(' ').next().unwrap() {
            "flaky" if record.attempt() == 1 => (Err(HandlerError::retry("not yet")), false),
            "bad" => (Err(HandlerError::retry("it is bad")), record.attempt() >= ATTEMPTS),
            "fatal" | "large" => (Err(HandlerError::give_up("it is hopeless")), true),
            _ => (Ok(()), true),
        };
        if result.is_ok() {
            outcomes.handled.insert(value);
        } else {
            self.failures.borrow_mut().insert(record.partition(), (record.offset(), record.attempt()));
        }
        if is_last && result.is_err() && self.is_device {
            outcomes.given_up_on_device.insert((record.partition(), record.offset()));
            self.given_up.borrow_mut().insert(record.partition(), record.offset());
        }
        if is_last {
            outcomes.open.get_mut(&record.partition()).unwrap().remove(&record.offset());
        }
        result
    }
}

struct World {
    simulation: Simulation,
    cluster: Cluster,
    random: Rng,
    brokers: i32,
    subscription: Subscription,
    /// The values in each partition.
    written: Vec<Vec<String>>,
    /// How many values of each partition an audit has found to be dealt with. That cannot be undone.
    audited: Vec<usize>,
    /// Members only join and close, and nothing else goes wrong. Then nothing may happen twice.
    is_calm: bool,
    /// A commit may reach the coordinator after a later one.
    has_delayed_commit: bool,
    members: Vec<Rc<Watched<Order>>>,
    outcomes: Rc<RefCell<Outcomes>>,
}

impl World {
    fn start_member(&mut self) {
        let is_device = self.random.u8(..4) == 0;
        let capacity = match is_device {
            true => Capacity { sockets: self.random.usize(2..=4), ..DEVICE },
            false => Capacity { buffer: 1024, ..Capacity::host(1 << self.random.u8(14..17)) },
        };
        let (producer, mut runner) = self.simulation.producer_and_runner(config().request_timeout(ms(5000)), capacity);
        let subscription = self.subscription.clone().commit_interval(ms(self.random.u64(1..3000)));
        let backoff = ms(self.random.choice([0, 20, 400]).unwrap());
        let retries = Retries::new().attempts(ATTEMPTS).backoff(backoff, backoff);
        let mut listener = match is_device {
            true => Listener::new(&producer, subscription, retries, leak(ListenerMemory::<1000, 4>::new())).unwrap(),
            false => self.simulation.listener(&producer, subscription, retries),
        };
        let handler = Handler {
            outcomes: self.outcomes.clone(),
            clock: self.simulation.clock(),
            random: self.random.fork().into(),
            max_pace: self.random.choice([0, 5, 60, 300]).unwrap(),
            is_device,
            is_calm: self.is_calm,
            failures: RefCell::default(),
            given_up: RefCell::default(),
            running: RefCell::default(),
        };
        let (order, transport) = (Rc::new(Watched::new(Order::Run)), self.simulation.transport());
        self.members.push(order.clone());
        self.simulation.spawn(async move {
            let stopper = listener.consumer().stopper();
            let until = |wanted| order.until(move |order| order == wanted);
            let listening = async {
                loop {
                    let has_workers = !is_device && handler.random.borrow_mut().u8(..3) > 0;
                    let handle = async |record: Received<'_>| handler.handle(record).await;
                    let run = async {
                        if has_workers { run_on::<3>(&mut listener, handle).await } else { listener.run(handle).await }
                    };
                    match select(run, until(Order::Cancel)).await {
                        Either::First(Ok(())) => break,
                        Either::First(Err(error)) => {
                            assert!(!handler.is_calm && matches!(error, Error::DeadLetter { .. }), "{error}");
                        }
                        Either::Second(()) => order.set(Order::Run),
                    }
                }
                let closed = listener.close(ms(20_000)).await;
                assert!(closed.is_ok() || !handler.is_calm, "{closed:?}");
            };
            let stopping = async {
                until(Order::Close).await;
                stopper.stop();
                std::future::pending::<()>().await;
            };
            select(select(runner.run_with(|| transport.clone()), listening), select(stopping, until(Order::Crash)))
                .await;
        });
    }

    fn write(&mut self, partition: usize) {
        for _ in 0..self.random.usize(1..4) {
            let first = self.written[partition].len();
            let is_large = self.random.u8(..10) == 0;
            let values =
                Vec::from_iter((first..first + if is_large { 1 } else { self.random.usize(1..10) }).map(|offset| {
                    let kind = ["flaky", "bad", "fatal"].get(self.random.usize(..16)).unwrap_or(&"good");
                    let (kind, len) = if is_large {
                        (&"large", self.random.usize(500..790))
                    } else {
                        (kind, self.random.usize(..60))
                    };
                    format!("{kind} {partition} {offset} {}", "x".repeat(len))
                }));
            let offsets = first as u64..(first + values.len()) as u64;
            self.outcomes.borrow_mut().open.entry(partition as u32).or_default().extend(offsets);
            self.cluster.append("t", partition as i32, Foreign::of(&values));
            self.written[partition].extend(values);
        }
    }

    /// A member joins, or one ends in this way.
    fn change_members(&mut self, end: Order) {
        if self.members.len() == 3 || self.random.bool() {
            self.members.swap_remove(self.random.usize(..self.members.len())).set(end);
        }
        if self.members.is_empty() || self.random.bool() {
            self.start_member();
        }
    }

    fn strike(&mut self) {
        use ApiKey::*;
        let broker = self.random.i32(1..=self.brokers);
        let api = self.random.choice([Fetch, Produce, Produce, Heartbeat, OffsetCommit, JoinGroup, SyncGroup]).unwrap();
        match self.random.u8(..13) {
            0 => self.simulation.cut_connections(),
            1 => self.simulation.go_offline(),
            2..5 => self.heal(),
            5 => self.cluster.stop_broker(broker),
            6 => self.cluster.inject(Fault::disconnect().on(api).after_append()),
            7 => {
                // On a shared link, a commit may wait behind a Produce request.
                self.has_delayed_commit |= matches!(api, OffsetCommit | Produce);
                self.cluster.inject(Fault::delay(ms(self.random.u64(..MAX_DELAY_MS))).on(api));
            }
            8 => self.cluster.deny_writes("t-dlt"),
            9 => {
                let error =
                    self.random.choice([ResponseError::NotEnoughReplicas, ResponseError::InvalidRecord]).unwrap();
                self.cluster.inject(Fault::error(error).on(Produce).times(self.random.usize(1..20)));
            }
            10 => self.members[self.random.usize(..self.members.len())].set(Order::Cancel),
            11 => self.change_members(Order::Close),
            _ => self.change_members(Order::Crash),
        }
    }

    fn heal(&mut self) {
        self.simulation.go_online();
        self.cluster.allow("t-dlt");
        (1..=self.brokers).for_each(|broker| self.cluster.start_broker(broker));
    }

    /// Checks that no record is committed before it is handled or in the dead-letter topic. Gives whether all are.
    fn audit(&mut self) -> bool {
        let (handled, letters) = (&self.outcomes.borrow().handled, self.cluster.values("t-dlt"));
        let distinct = BTreeSet::from_iter(&letters);
        assert!(!self.is_calm || distinct.len() == letters.len(), "a dead letter was repeated");
        assert!(letters.iter().all(|value| !handled.contains(value)));
        let mut is_all = true;
        for ((partition, values), audited) in (0..).zip(&self.written).zip(&mut self.audited) {
            let committed = self.cluster.committed("g", "t", partition).unwrap_or(0) as usize;
            for value in &values[committed.min(*audited)..committed] {
                assert!(
                    handled.contains(value) || distinct.contains(value),
                    "{value} was committed, but not dealt with"
                );
            }
            *audited = committed;
            is_all &= committed == values.len();
        }
        is_all
    }
}

/// Gives how many records there were.
fn run(seed: u64) -> usize {
    let mut random = Rng::with_seed(seed);
    let (brokers, partitions, is_calm) = (random.i32(1..=3), random.usize(1..=4), random.u8(..3) == 0);
    let cluster = Cluster::new(brokers).with_topic("t", partitions as i32).with_topic("t-dlt", random.i32(1..=4));
    cluster.set_max_message_bytes(MAX_MESSAGE_BYTES);
    let simulation = Simulation::with_seed(&cluster, seed);
    simulation.set_latency(ms(random.u64(1..80)));
    let subscription = match random.u8(..3) {
        0 => member().assignors(&[Assignor::Range]).session_timeout(ms(6000)),
        1 => member().assignors(&[Assignor::CooperativeSticky]).session_timeout(ms(6000)),
        _ => member().group_protocol(GroupProtocol::Consumer),
    };
    let (written, members, outcomes) = (vec![Vec::new(); partitions], Vec::new(), Rc::default());
    let mut world = World {
        simulation,
        cluster,
        random,
        brokers,
        subscription,
        written,
        audited: vec![0; partitions],
        is_calm,
        has_delayed_commit: false,
        members,
        outcomes,
    };
    world.start_member();
    for _ in 0..25 {
        let partition = world.random.usize(..partitions);
        world.write(partition);
        match (world.random.u8(..6), is_calm) {
            (..2, true) => world.change_members(Order::Close),
            (..3, false) => world.strike(),
            _ => {}
        }
        for _ in 0..4 {
            world.simulation.advance(ms(world.random.u64(..700)));
            world.audit();
        }
    }
    world.heal();
    world.cluster.clear_faults();
    if world.has_delayed_commit {
        // A commit that is overtaken puts the offset back. The next commit mends that.
        world.simulation.advance(ms(MAX_DELAY_MS));
        (0..partitions).for_each(|partition| world.write(partition));
    }
    let recovered = (0..300).any(|_| {
        world.simulation.advance(ms(2000));
        world.audit()
    });
    assert!(recovered, "no recovery; these are open: {:?}", world.outcomes.borrow().open);
    assert_eq!(world.cluster.violations(), [""; 0]);
    world.written.iter().map(Vec::len).sum()
}

#[test]
fn each_partition_is_handled_in_order_and_committed_only_behind_its_dead_letters() {
    for_each_seed(run);
}

#[test]
fn a_dead_letter_that_a_device_owes_outlasts_another_members_attempt() {
    run(65643);
}

#[test]
fn the_next_commit_mends_one_that_was_held_up_behind_a_dead_letter() {
    run(71930);
}
