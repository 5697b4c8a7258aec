//! Whole lives of a device, with power cuts at chosen and at random operations.
//!
//! `cargo test` takes a sample. `tests/run simulation-amqp-spool-full` takes every cut, and more seeds.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::panic::catch_unwind;
use std::time::Duration;

use batchling::amqp::{Message, Outcome, Publisher, Reason, Receipt};
use batchling::spool::Failure;
use batchling::{Capacity, Cause, Error};
use batchling_testkit::amqp::{Confirms, QueueFault};
use batchling_testkit::{Disk, Flash};
use fastrand::Rng;

use super::device::*;
use crate::{MINUTE, QUEUE, SECOND};

/// A queue that nacks now and then. Later messages may overtake one that it has nacked.
const SHAKY: &str = "shaky";
/// Each message goes to one of these, as an exchange and a routing key.
const ADDRESSES: [(&str, &str); 8] =
    [("", QUEUE), ("a", QUEUE), ("b", QUEUE), ("c", QUEUE), ("d", QUEUE), ("e", QUEUE), ("", SHAKY), ("", "nowhere")];
const EXCHANGES: Range<usize> = 1..6;
const UNROUTABLE: usize = 7;
const MEDIA: u64 = 4;
/// The second cut comes within this many operations of the next start, which covers its first commits.
const RECOVERY_OPERATIONS: u64 = 24;

pub fn seeds(default_count: u64) -> Range<u64> {
    std::env::var("BATCHLING_SEEDS").map_or(0..default_count, |seeds| {
        let (first, end) = seeds.split_once("..").expect("FIRST..END");
        first.parse().unwrap()..end.parse().unwrap()
    })
}

/// An application, and what it has been promised. A power cut may drop its calls at any point.
struct Life {
    device: Device,
    /// The address of each message, by its number.
    addresses: RefCell<Vec<usize>>,
    /// The messages that this boot has accepted, and has not synced.
    unsynced: RefCell<Vec<u64>>,
    synced: RefCell<BTreeSet<u64>>,
    receipts: RefCell<Vec<(u64, Receipt)>>,
}

impl Life {
    fn new(seed: u64, medium: u64, capacity: Capacity, flash_len: usize) -> Self {
        let device = Device::new(seed, capacity, |simulation| match medium {
            0 => Medium::Bytes(Flash::new(simulation, flash_len)),
            1 => Medium::Words(Flash::new(simulation, flash_len).with_ecc()),
            2 => Medium::WideWords(Flash::new(simulation, flash_len)),
            _ => Medium::Disk(Disk::new(simulation, 8 * flash_len)),
        });
        device.broker.set_queue_fault(SHAKY, None);
        let (addresses, unsynced, synced, receipts) = Default::default();
        let life = Self { device, addresses, unsynced, synced, receipts };
        life.heal();
        life
    }

    fn heal(&self) {
        let Device { broker, simulation, .. } = &self.device;
        ADDRESSES[EXCHANGES].iter().for_each(|(exchange, key)| broker.bind(QUEUE, exchange, key));
        broker.set_queue_fault(SHAKY, None);
        broker.set_alarm(false);
        simulation.go_online();
    }

    /// Boots, and runs `script` until it ends or the power is cut after so many operations.
    fn live(&self, operations: u64, script: impl AsyncFnOnce(&Publisher)) {
        self.unsynced.borrow_mut().clear();
        self.device.simulation.cut_power_after(operations);
        match self.device.try_boot() {
            Ok(publisher) => {
                assert_eq!(status(&publisher).damage, 0, "a loss of power was taken for damage");
                self.device.wait(self.device.simulation.while_powered(script(&publisher.within(20 * SECOND))));
            }
            Err(error) => assert_eq!(error, Error::Closed),
        }
        self.device.simulation.cut_power();
        let outcomes = BTreeMap::from_iter(self.device.reports().into_iter().map(|it| (it.number, it.outcome)));
        for (number, receipt) in self.receipts.take() {
            let result = self.device.wait(receipt);
            match outcomes.get(&number) {
                Some(outcome) => assert_eq!(result, outcome.into_result(), "the receipt of {number}"),
                None => assert!(
                    [Failure::LeftStored.into(), Cause::Closed].map(|it| Err(Error::Unknown(it))).contains(&result),
                    "the receipt of {number} gave {result:?}"
                ),
            }
        }
    }

    async fn publish(&self, publisher: &Publisher, address: usize, width: usize, wants_receipt: bool) {
        let number = self.addresses.borrow().len() as u64;
        self.addresses.borrow_mut().push(address);
        let (body, (exchange, key)) = (format!("{number:0width$}"), ADDRESSES[address]);
        let message = Message::new(&body).tag(number);
        let result = match wants_receipt && self.receipts.borrow().len() < self.device.capacity.waits.min(30) {
            true => publisher.publish_tracked(exchange, key, message).await.map(Some),
            false => publisher.publish(exchange, key, message).await.map(|()| None),
        };
        match result {
            Ok(receipt) => {
                self.unsynced.borrow_mut().push(number);
                self.receipts.borrow_mut().extend(receipt.map(|receipt| (number, receipt)));
            }
            Err(error) => assert!(matches!(error, Error::TimedOut(_)), "{error}"),
        }
    }

    /// Notes the result of a call that makes all earlier messages durable if it succeeds.
    fn note_sync<E>(&self, result: Result<(), E>) {
        if result.is_ok() {
            self.synced.borrow_mut().append(&mut BTreeSet::from_iter(self.unsynced.take()));
        }
    }

    /// Boots once more, delivers what is left, and checks the promises.
    fn audit(&self) {
        self.heal();
        self.live(u64::MAX, async |publisher| {
            let flushed = publisher.flush(60 * MINUTE).await;
            assert!(matches!(flushed, Ok(()) | Err(Error::Undelivered(_))), "{flushed:?}");
            assert_eq!((status(publisher).records, status(publisher).lost), (0, 0));
        });
        let addresses = self.addresses.borrow();
        let (mut copies, mut newest) = (vec![0; addresses.len()], [0; ADDRESSES.len()]);
        for number in self.device.numbers_in(QUEUE) {
            let newest = &mut newest[addresses[number as usize]];
            assert!(copies[number as usize] > 0 || number >= *newest, "{number} came after {newest}");
            *newest = number.max(*newest);
            copies[number as usize] += 1;
        }
        self.device.numbers_in(SHAKY).into_iter().for_each(|number| copies[number as usize] += 1);

        let (mut last, mut seen) = (BTreeMap::new(), BTreeSet::new());
        for Report { boot, number, outcome } in self.device.reports() {
            assert!(seen.insert((boot, number)), "{number} has two outcomes in one boot");
            last.insert(number, outcome);
        }
        for (&number, &outcome) in &last {
            let (copies, is_unroutable) = (copies[number as usize], addresses[number as usize] == UNROUTABLE);
            let is_true = match outcome {
                Outcome::Confirmed { may_repeat } => copies == 1 || may_repeat && copies > 1,
                Outcome::Returned(Reason::NoRoute) | Outcome::Unknown(Cause::Amqp(Reason::NoRoute)) => is_unroutable,
                // The runner reports the messages that it has not stored when a power cut drops it.
                Outcome::Refused(Cause::Closed) | Outcome::Unknown(Cause::Closed) => {
                    copies == 0 && !self.synced.borrow().contains(&number)
                }
                _ => false,
            };
            assert!(is_true, "{number} is {outcome:?}, with {copies} copies");
        }
        let lost = Vec::from_iter(self.synced.take().into_iter().filter(|number| !last.contains_key(number)));
        assert!(lost.is_empty(), "{lost:?} were synced, and have no outcome");
    }
}

/// Stores offline until the spool has wrapped, drains past a refused exchange and a lost connection, and closes.
async fn script(life: &Life, publisher: &Publisher, rounds: usize) {
    let Device { broker, simulation, .. } = &life.device;
    for round in 0..rounds {
        simulation.go_offline();
        broker.delete_exchange("a");
        for number in 0..16 {
            life.publish(publisher, usize::from(number % 5 == 1), 20 + number % 7 * 40, number == round).await;
            if number % 6 == round {
                life.note_sync(publisher.sync(5 * SECOND).await);
            }
        }
        simulation.go_online();
        simulation.cut_after_sending(1500);
        life.note_sync(publisher.flush(10 * SECOND).await);
        for _ in 0..4 {
            life.publish(publisher, 0, 20, false).await;
            life.note_sync(publisher.sync(5 * SECOND).await);
        }
        life.heal();
        simulation.clock().sleep(2 * SECOND).await;
        life.note_sync(publisher.flush(MINUTE).await);
    }
    life.publish(publisher, 0, 20, false).await;
    life.note_sync(publisher.close(Duration::ZERO).await);
}

/// Runs the script with these cuts, one for each boot. Gives the operations of all those boots.
fn run_script(medium: u64, cuts: &[u64]) -> u64 {
    let seed = cuts.iter().fold(0, |seed: u64, cut| seed.wrapping_mul(31).wrapping_add(*cut));
    let life = Life::new(seed, medium, SMALL, 20 * KIB);
    let (simulation, start) = (&life.device.simulation, life.device.simulation.storage_operations());
    simulation.set_latency(SECOND / 100);
    for (boot, &cut) in cuts.iter().enumerate() {
        life.live(cut, async |publisher| script(&life, publisher, if boot == 0 { 5 } else { 1 }).await);
    }
    let operations = simulation.storage_operations() - start;
    life.audit();
    operations
}

#[test]
fn no_cut_loses_or_reorders_a_synced_message_or_repeats_one_unflagged() {
    let stride = std::env::var("BATCHLING_CUT_STRIDE").map_or(1499, |stride| stride.parse().unwrap());
    let mut runs = 0;
    for medium in 0..MEDIA {
        let operations = run_script(medium, &[u64::MAX]);
        assert!(operations > 300, "medium {medium} has only {operations} operations");
        for first in (medium * 83 % stride..operations).step_by(stride as usize) {
            for cuts in [&[first][..], &[first, first % RECOVERY_OPERATIONS]] {
                assert!(catch_unwind(|| run_script(medium, cuts)).is_ok(), "medium {medium} fails with cuts {cuts:?}");
                runs += 1;
            }
        }
    }
    println!("{runs} runs");
}

/// Takes one random step. Gives whether the boot goes on.
async fn step(life: &Life, publisher: &Publisher, random: &mut Rng) -> bool {
    let Device { broker, simulation, .. } = &life.device;
    let limit = Duration::from_millis([0, 30, 3000][random.usize(..3)]);
    match random.u8(..40) {
        0..16 => {
            for _ in 0..[1, 1, 3, 12][random.usize(..4)] {
                let address = if random.bool() { 0 } else { random.usize(..ADDRESSES.len()) };
                life.publish(publisher, address, [8, 8, 60, 600][random.usize(..4)], random.u8(..8) == 0).await;
            }
        }
        16..20 => life.note_sync(publisher.sync(limit).await),
        20..22 => life.note_sync(publisher.flush(limit).await),
        22..26 => simulation.clock().sleep(limit).await,
        26 => simulation.go_offline(),
        27 => simulation.cut_after_sending(random.usize(1..3000)),
        28 => simulation.cut_after_receiving(random.usize(1..300)),
        29..31 => broker.delete_exchange(ADDRESSES[random.usize(EXCHANGES)].0),
        31 => broker.set_queue_fault(SHAKY, random.choice([QueueFault::Rejects, QueueFault::StoresAndRejects])),
        32 => broker.set_queue_fault(SHAKY, None),
        33 => {
            broker.set_confirms([Confirms::Each, Confirms::Together, Confirms::Reversed][random.usize(..3)], limit / 10)
        }
        34 => broker.set_alarm(random.bool()),
        35..38 => life.heal(),
        38 => {
            publisher.suspend(limit).await;
            publisher.resume();
        }
        _ => {
            life.note_sync(publisher.close(limit).await);
            return false;
        }
    }
    true
}

fn run_random(seed: u64) {
    let mut random = Rng::with_seed(seed);
    let capacity = [SMALL, SMALL, Capacity { buffer: 512, ..Capacity::host(16 * KIB) }, LARGE][random.usize(..4)];
    let mut life = Life::new(seed, random.u64(..MEDIA), capacity, [16, 24, 64][random.usize(..3)] * KIB);
    life.device.config = life.device.config.clone().max_in_flight([1, 4, 16, 200][random.usize(..4)]);
    life.device.simulation.set_latency(Duration::from_millis(random.u64(1..50)));
    life.device.simulation.set_wall_clock_known(random.bool());
    for _ in 0..random.u8(1..5) {
        let (cut, steps) = (if random.bool() { random.u64(..400) } else { u64::MAX }, random.u8(..60));
        life.live(cut, async |publisher| {
            for _ in 0..steps {
                if !step(&life, publisher, &mut random).await {
                    break;
                }
            }
            // A restart must not be what it takes to drain.
            if publisher.link_state() != batchling::LinkState::Closed && random.u8(..4) == 0 {
                life.heal();
                life.device.simulation.clock().sleep(5 * SECOND).await;
                let flushed = publisher.flush(60 * MINUTE).await;
                assert!(matches!(flushed, Ok(()) | Err(Error::Undelivered(_))), "{flushed:?}");
                assert_eq!((status(publisher).records, publisher.pool_usage().used), (0, 0));
            }
        });
    }
    life.audit();
}

#[test]
fn random_lives_keep_the_promises() {
    for seed in seeds(3) {
        assert!(catch_unwind(|| run_random(seed)).is_ok(), "seed {seed} failed");
    }
}
