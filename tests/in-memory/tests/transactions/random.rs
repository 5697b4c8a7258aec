//! Random transactions under random faults, restarts and late requests. `BATCHLING_SEEDS=FIRST..END` chooses the seeds,
//! and `BATCHLING_TRACE=1` prints their requests.
//!
//! Each run ends on a healed cluster, where a transaction must commit. The log must then hold every record of each
//! committed transaction once and in order, none of an aborted one, and all or none of any other.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::env;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::rc::Rc;

use batchling::{Capacity, Cause, Config, Error, ErrorCode, Memory, Producer, Record, TransactionFailure, WhenFull};
use batchling_testkit::{ApiKey, Clock, Cluster, Fault, Outage, ResponseError, Simulation};
use embassy_futures::select::select;
use fastrand::Rng;

use crate::rig::*;

const TOPICS: [&str; 2] = [TOPIC, "audit"];
const TRANSACTIONS_IN_A_LIFE: usize = 6;

/// What the application knows of one transaction.
#[derive(Debug, Default)]
struct Attempt {
    records: usize,
    /// It is `None` if the device lost power first.
    result: Option<Result<(), Error>>,
}

#[derive(Debug, Default)]
struct Journal {
    attempts: Vec<Attempt>,
    final_errors: Vec<Cause>,
}

#[derive(Default)]
struct Life {
    is_over: Cell<bool>,
    is_idle: Cell<bool>,
}

struct World {
    random: Rng,
    kafka: Kafka,
    cluster: Cluster,
    simulation: Simulation,
    journal: Rc<RefCell<Journal>>,
    lives: Vec<(Producer, Rc<Life>)>,
}

#[test]
fn no_transaction_is_torn_or_misreported() {
    let seeds = env::var("BATCHLING_SEEDS").unwrap_or("0..150".into());
    let (first, end) = seeds.split_once("..").expect("BATCHLING_SEEDS is FIRST..END");
    let (mut counts, mut failed) = (BTreeMap::new(), Vec::<u64>::new());
    for seed in first.parse().unwrap()..end.parse().unwrap() {
        let mut world = World::new(seed);
        let ran = catch_unwind(AssertUnwindSafe(|| world.run(&mut counts)));
        if env::var_os("BATCHLING_TRACE").is_some() {
            world.cluster.requests().iter().for_each(|request| println!("{request:?}"));
            println!("{:?}", world.journal.borrow());
        }
        failed.extend(ran.is_err().then_some(seed));
    }
    assert_eq!(failed, [0; 0], "these seeds failed");
    println!("seeds {seeds}: {counts:?}");
}

impl World {
    fn new(seed: u64) -> Self {
        let mut random = Rng::with_seed(seed);
        let kafka = Kafka::ALL[random.usize(..3)];
        let cluster = kafka.apply(Cluster::new(3).with_topic(TOPICS[0], random.i32(1..6)).with_topic(TOPICS[1], 2));
        cluster.set_marker_delay(ms([0, 3, 40][random.usize(..3)]));
        cluster.set_first_epoch(if random.u8(..8) == 0 { i16::MAX - 4 } else { 0 });
        cluster.set_max_message_bytes(if random.u8(..4) == 0 { 300 } else { 1 << 20 });
        let simulation = Simulation::with_seed(&cluster, seed);
        simulation.set_latency(ms([1, 1, 8, 60][random.usize(..4)]));
        simulation.set_wall_clock_known(random.bool());
        if random.u8(..8) == 0 {
            simulation.set_max_transfer(random.usize(8..60));
        }
        Self { random, kafka, cluster, simulation, journal: Rc::default(), lives: Vec::new() }
    }

    fn run(&mut self, counts: &mut BTreeMap<&'static str, usize>) {
        self.start_life();
        for _ in 0..self.random.usize(..25) {
            let longest = [20, 200, 3000][self.random.usize(..3)];
            self.simulation.advance(ms(self.random.u64(..longest)));
            self.strike();
        }
        self.heal();
        let (producer, life) = self.lives.pop().expect("a life");
        self.lives.iter().for_each(|(_, life)| life.is_over.set(true));
        for _ in 0..3600 {
            if !life.is_idle.get() {
                self.simulation.advance(secs(1));
            }
        }
        assert!(life.is_idle.get(), "the application is stuck");
        self.commit_one_more(&producer);
        self.simulation.block_on(producer.close(HOUR)).unwrap();
        assert_eq!(producer.pool_usage().used, 0);
        self.audit(counts);
    }

    fn config(&mut self) -> Config {
        let config = config().transaction_timeout(secs(10)).request_timeout(secs(1)).connect_timeout(secs(1));
        let config = config.batch_size([150, 1000][self.random.usize(..2)]).linger(ms(self.random.u64(..10)));
        match self.random.u8(..10) {
            0 => config.expiry(ms(1500)),
            1 => config.retries(1),
            2 => config.when_full(WhenFull::DropOldest),
            _ => config,
        }
    }

    /// Starts a producer, and an application that uses it.
    fn start_life(&mut self) {
        let (slots, brokers) = (self.random.usize(3..9), self.random.usize(1..4));
        let device =
            Capacity { partitions: slots, brokers, ..<Memory!(pages: 12, partitions: 8, topics: 2)>::CAPACITY };
        let capacity = if self.random.bool() { device } else { Capacity { buffer: 1024, ..Capacity::host(8192) } };
        let config = self.config();
        let (producer, mut runner) = self.simulation.producer_and_runner(config, capacity);
        let (life, transport, clock) = (Rc::<Life>::default(), self.simulation.transport(), self.simulation.clock());
        self.lives.push((producer.clone(), life.clone()));
        let mut application =
            Application { producer, clock, random: self.random.fork(), journal: self.journal.clone() };
        self.simulation.spawn(async move {
            let work = async {
                application.run().await;
                life.is_idle.set(true);
                std::future::pending::<()>().await;
            };
            let mut both = std::pin::pin!(select(runner.run_with(|| transport.clone()), work));
            // A device that has lost power does nothing more. What it has written still arrives.
            std::future::poll_fn(|cx| {
                if life.is_over.get() { std::task::Poll::Pending } else { both.as_mut().poll(cx).map(drop) }
            })
            .await;
        });
    }

    fn strike(&mut self) {
        let (random, cluster, simulation) = (&mut self.random, &self.cluster, &self.simulation);
        let broker = random.i32(1..=3);
        match random.u8(..32) {
            0..14 => cluster.inject(request_fault(random)),
            14..18 => _ = cluster.release_withheld(),
            18 => simulation.cut_connections(),
            19 => simulation.half_open_connections(),
            20 => simulation.cut_after_sending(random.usize(..400)),
            21 => simulation.cut_after_receiving(random.usize(..100)),
            22 => cluster.restart_broker(broker),
            23 => cluster.set_transaction_coordinator(broker),
            24 => cluster.set_leader(TOPIC, 0, broker),
            25 => cluster.expire_transactional_ids(),
            // Such a leader would then take a late batch of any epoch, which no client can prevent.
            26 if self.kafka == Kafka::Unverified => {}
            26 => cluster.forget_producers(),
            27..30 => {
                simulation.set_outage_everywhere([Outage::Unreachable, Outage::BlackHole][random.usize(..2)]);
                simulation.advance(ms(random.u64(..15_000)));
                simulation.go_online();
            }
            kind => {
                // The earlier producer either loses power, or runs on beside its successor.
                self.lives.iter().for_each(|(_, life)| life.is_over.set(life.is_over.get() || kind == 30));
                self.start_life();
            }
        }
    }

    fn heal(&self) {
        self.cluster.clear_faults();
        self.simulation.go_online();
        self.cluster.release_withheld();
    }

    /// What the faults have left behind may cost two transactions: one for an expired id, and one for being fenced.
    fn commit_one_more(&self, producer: &Producer) {
        self.simulation.advance(secs(20));
        let topic = producer.topic(TOPIC).unwrap();
        let transact = async || {
            let transaction = producer.begin(HOUR).await?;
            transaction.try_send(&topic, Record::new("last").partition(0))?;
            transaction.commit(HOUR).await
        };
        let mut errors = Vec::new();
        while let Err(error) = self.simulation.block_on(transact()) {
            if let Error::Unavailable(cause) = error {
                self.journal.borrow_mut().final_errors.push(cause);
                producer.reclaim_transactional_id();
            }
            errors.push(error);
            assert!(errors.len() <= 3, "no recovery: {errors:?}");
            // With few retries, a record fails before a request on a half-open connection has timed out.
            self.simulation.advance(secs(2));
        }
        self.simulation.advance(secs(1));
    }

    fn audit(&self, counts: &mut BTreeMap<&'static str, usize>) {
        assert_eq!(self.cluster.violations(), [""; 0]);
        let journal = self.journal.borrow();
        let (mut seen, mut has_last) = (vec![Vec::new(); journal.attempts.len()], false);
        for topic in TOPICS {
            let mut latest = BTreeMap::new();
            for record in self.cluster.committed_records(topic) {
                let value = record.value.unwrap();
                if value == b"last" {
                    has_last = true;
                    continue;
                }
                let (transaction, index) = (usize::from(value[0]), usize::from(value[1]));
                assert!(
                    latest.insert((record.partition, transaction), index) < Some(index),
                    "records are out of order"
                );
                seen[transaction].push(index);
            }
        }
        assert!(has_last, "an open transaction stalls the readers");
        for (attempt, mut seen) in journal.attempts.iter().zip(seen) {
            seen.sort_unstable();
            let is_whole = seen.iter().copied().eq(0..attempt.records);
            let (is_right, kind) = match attempt.result {
                Some(Ok(())) => (is_whole, "committed"),
                Some(Err(Error::Aborted(_))) => (seen.is_empty(), "aborted"),
                Some(Err(Error::CommitUnknown(_))) => (is_whole || seen.is_empty(), "unknown"),
                None => (is_whole || seen.is_empty(), "cut short"),
                Some(Err(_)) => (false, "none of the three"),
            };
            assert!(is_right, "{:?}: {attempt:?}, and the log has {seen:?}", self.kafka);
            *counts.entry(kind).or_default() += 1;
        }
        for &cause in &journal.final_errors {
            assert!(self.excuses(cause), "{:?}: {cause} was final, for no reason", self.kafka);
            *counts.entry("final errors").or_default() += 1;
        }
    }

    /// Whether the run holds something that the protocol gives no way to recover from.
    fn excuses(&self, cause: Cause) -> bool {
        let requests = self.cluster.requests();
        // A late copy comes on an older connection than the copy that was sent again.
        let has_late = |api| !requests.iter().filter(|it| it.api == api).map(|it| it.connection).is_sorted();
        let has_successor = !self.lives.is_empty();
        let has_rival = has_successor || has_late(ApiKey::InitProducerId);
        match (cause, self.kafka) {
            (Cause::Transaction(TransactionFailure::Fenced), _) => has_successor,
            (Cause::Transaction(TransactionFailure::FencedAfterLostRequest), Kafka::Level2) => has_rival,
            (_, Kafka::Level2) => false,
            (Cause::Transaction(TransactionFailure::BatchInDoubt), kafka) => kafka == Kafka::Unverified,
            (Cause::Transaction(TransactionFailure::FencedAfterTimeout), _) => true,
            // An add that lands between a transaction's end and its bump makes that bump fence the producer.
            (Cause::Transaction(TransactionFailure::FencedAfterLostRequest), _) => {
                has_rival || self.has_add_before_bump()
            }
            // A late InitProducerId makes the coordinator forget how the transaction has ended.
            (Cause::Broker(ErrorCode::INVALID_TXN_STATE), _) => has_late(ApiKey::InitProducerId),
            _ => false,
        }
    }

    fn has_add_before_bump(&self) -> bool {
        let apis = [ApiKey::AddPartitionsToTxn, ApiKey::EndTxn, ApiKey::InitProducerId];
        let requests =
            Vec::from_iter(self.cluster.requests().into_iter().map(|it| it.api).filter(|it| apis.contains(it)));
        requests.windows(2).any(|pair| pair == [ApiKey::AddPartitionsToTxn, ApiKey::InitProducerId])
    }
}

fn request_fault(random: &mut Rng) -> Fault {
    use ApiKey::{AddPartitionsToTxn, EndTxn, FindCoordinator, InitProducerId, Produce};
    use ResponseError::*;

    let api =
        random.choice([Produce, Produce, EndTxn, EndTxn, AddPartitionsToTxn, InitProducerId, FindCoordinator]).unwrap();
    let (before, after): (&[_], &[_]) = match api {
        Produce => (
            &[NotEnoughReplicas, OutOfOrderSequenceNumber, InvalidRecord, TransactionAbortable, ConcurrentTransactions],
            &[NotEnoughReplicasAfterAppend, RequestTimedOut, NotLeaderOrFollower, UnknownServerError],
        ),
        _ => (
            &[CoordinatorLoadInProgress, ConcurrentTransactions],
            &[CoordinatorNotAvailable, NotCoordinator, UnknownServerError],
        ),
    };
    let fault = match random.u8(..9) {
        0 => Fault::error(*random.choice(before).unwrap()),
        1 => Fault::error(*random.choice(after).unwrap()).after_append(),
        2 => Fault::disconnect(),
        3 => Fault::disconnect().after_append(),
        4 => Fault::hang().after_append(),
        5 => Fault::delay(ms(random.u64(..3000))),
        _ => Fault::withhold(),
    };
    fault.on(api).times(random.usize(1..3))
}

struct Application {
    producer: Producer,
    clock: Clock,
    random: Rng,
    journal: Rc<RefCell<Journal>>,
}

impl Application {
    async fn run(&mut self) {
        for _ in 0..TRANSACTIONS_IN_A_LIFE {
            match self.producer.begin(secs(30)).await {
                Ok(transaction) => self.transact(transaction).await,
                Err(Error::TimedOut(_)) => {}
                Err(Error::Unavailable(cause)) => {
                    self.journal.borrow_mut().final_errors.push(cause);
                    self.producer.reclaim_transactional_id();
                }
                Err(error) => panic!("begin gave {error:?}"),
            }
            self.pause().await;
        }
    }

    async fn pause(&mut self) {
        if self.random.u8(..3) == 0 {
            let longest = [10, 10, 300, 2000][self.random.usize(..4)];
            self.clock.sleep(ms(self.random.u64(..longest))).await;
        }
    }

    async fn transact(&mut self, transaction: batchling::Transaction) {
        let number = self.journal.borrow().attempts.len();
        self.journal.borrow_mut().attempts.push(Attempt::default());
        let topics = TOPICS.map(|name| self.producer.topic(name).unwrap());
        for index in 0..self.random.u8(..12) {
            let (mut value, key) = (vec![0; self.random.usize(5..120)], [self.random.u8(..3)]);
            value[..2].copy_from_slice(&[number as u8, index]);
            let record = if self.random.bool() { Record::new(&value).key(&key) } else { Record::new(&value) };
            match transaction.send(&topics[usize::from(self.random.u8(..4) == 0)], record).await {
                Ok(()) => self.journal.borrow_mut().attempts[number].records += 1,
                Err(Error::Aborted(_)) => break,
                Err(error) => panic!("a send gave {error:?}"),
            }
            self.pause().await;
        }
        let limit = ms([5, 500, 30_000, 30_000][self.random.usize(..4)]);
        let mut result = None;
        match self.random.u8(..8) {
            0 | 1 => transaction.abort(),
            2 => _ = select(transaction.commit(limit), self.clock.sleep(ms(self.random.u64(..30)))).await,
            _ => result = Some(transaction.commit(limit).await),
        }
        if matches!(result, None | Some(Err(Error::CommitUnknown(_)))) {
            result = Some(self.producer.transaction_outcome(limit).await);
        }
        self.journal.borrow_mut().attempts[number].result = result;
    }
}
