//! Random use under random faults. Then the faults end, and every claim is checked against the broker's queues.
//!
//! `BATCHLING_AMQP_SEEDS=FIRST..END` picks the runs. Each is the same every time.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;

use batchling::Error;
use batchling::amqp::Declaration;
use batchling_testkit::Clock;
use batchling_testkit::amqp::{Confirms, QueueFault};
use fastrand::Rng;

use super::*;

const SMALL_QUEUE: &str = "small";
const MAX_SIZE: usize = 1500;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Aim {
    Queue,
    SmallQueue,
    /// It comes and goes.
    FickleExchange,
    Unbound,
    /// It is made only once the faults have ended.
    LateExchange,
    WrongUser,
    Oversize,
}

/// A transaction's messages, and its commit's result unless that was cut short.
type Transacted = (Vec<(u64, Aim)>, Option<Result<(), Error>>);

#[derive(Default)]
struct Journal {
    numbers: Cell<u64>,
    /// In the order of acceptance.
    accepted: RefCell<Vec<(u64, Aim)>>,
    receipts: RefCell<Vec<(u64, Result<(), Error>)>>,
    transactions: RefCell<Vec<Transacted>>,
    tasks_done: Cell<u8>,
}

struct Drawn {
    number: u64,
    aim: Aim,
    body: String,
}

fn body_of(number: u64, len: usize) -> String {
    format!("{number} {}", String::from_iter((0..len).map(|at| char::from(b'a' + ((number as usize + at) % 26) as u8))))
}

impl Drawn {
    fn new(journal: &Journal, random: &mut Rng, mischief: usize) -> Self {
        use Aim::*;
        let number = journal.numbers.replace(journal.numbers.get() + 1);
        let aims = [SmallQueue, FickleExchange, FickleExchange, Unbound, LateExchange, WrongUser, Oversize];
        let aim = aims.get(random.usize(..mischief)).copied().unwrap_or(Queue);
        let len = if aim == Oversize { MAX_SIZE } else { random.usize(..MAX_SIZE - 10) >> random.u8(..6) };
        Self { number, aim, body: body_of(number, len) }
    }

    fn parts(&self) -> (&str, &str, Message<'_>) {
        let message = Message::new(&self.body).tag(self.number);
        match self.aim {
            Aim::Queue | Aim::Oversize => ("", QUEUE, message),
            Aim::SmallQueue => ("", SMALL_QUEUE, message),
            Aim::FickleExchange => ("fickle", "a", message),
            Aim::Unbound => ("", "unbound", message),
            Aim::LateExchange => ("late", QUEUE, message),
            Aim::WrongUser => ("", QUEUE, message.user_id("other")),
        }
    }
}

async fn pause(clock: &Clock, random: &mut Rng) {
    if random.u8(..6) == 0 {
        clock.sleep(Duration::from_millis(random.u64(..2000) >> random.u8(..10))).await;
    }
}

async fn publish(publisher: Publisher, clock: Clock, journal: Rc<Journal>, mut random: Rng, mischief: usize) {
    for _ in 0..random.usize(..80) {
        pause(&clock, &mut random).await;
        let drawn = Drawn::new(&journal, &mut random, mischief);
        let ((exchange, key, message), limit) = (drawn.parts(), Duration::from_millis(random.u64(..3000)));
        let accept = || journal.accepted.borrow_mut().push((drawn.number, drawn.aim));
        match random.u8(..12) {
            0 => _ = publisher.within(limit).declare(Declaration::queue(QUEUE)).await,
            1 => _ = publisher.flush(limit).await,
            2 => _ = publisher.try_publish(exchange, key, message).map(|()| accept()),
            3 | 4 => {
                let Ok(mut receipt) = publisher.publish_tracked(exchange, key, message).await else { continue };
                accept();
                match receipt.within(limit).await {
                    Err(Error::TimedOut(_) | Error::Kept(_)) => {}
                    result => journal.receipts.borrow_mut().push((drawn.number, result)),
                }
            }
            _ => {
                _ = clock
                    .timeout(limit, publisher.publish(exchange, key, message))
                    .await
                    .map(|it| it.map(|()| accept()))
            }
        }
    }
    journal.tasks_done.update(|done| done + 1);
}

async fn transact(publisher: Publisher, clock: Clock, journal: Rc<Journal>, mut random: Rng, mischief: usize) {
    for _ in 0..random.usize(..6) {
        let limit = Duration::from_millis(random.u64(..100_000) >> random.u8(..12));
        let Ok(transaction) = publisher.within(limit).begin().await else { continue };
        let mut members = Vec::new();
        for _ in 0..random.usize(..8) {
            pause(&clock, &mut random).await;
            let drawn = Drawn::new(&journal, &mut random, 3 * mischief);
            let (exchange, key, message) = drawn.parts();
            members.extend(transaction.publish(exchange, key, message).await.map(|()| (drawn.number, drawn.aim)));
        }
        let result = match random.u8(..5) {
            0 => Some(Err(Error::Closed)),
            1 => clock.timeout(Duration::from_millis(random.u64(..20)), transaction.commit()).await,
            _ => Some(transaction.commit().await),
        };
        journal.transactions.borrow_mut().push((members, result));
    }
    journal.tasks_done.update(|done| done + 1);
}

fn disturb(Rig { broker, simulation, publisher, .. }: &Rig, random: &mut Rng) {
    let manner = [Confirms::Each, Confirms::Together, Confirms::Reversed][random.usize(..3)];
    match random.u8(..28) {
        0 => simulation.cut_connections(),
        1 => simulation.half_open_connections(),
        2 => simulation.cut_after_sending(random.usize(..3000)),
        3 => simulation.cut_after_receiving(random.usize(..300)),
        4 => simulation.stall_after_sending(random.usize(..3000)),
        5 => simulation.go_offline(),
        6 => broker.close_connections(),
        7 => broker.set_alarm(true),
        8 => broker.delete_exchange("fickle"),
        9 | 10 => broker.bind(QUEUE, "fickle", "#"),
        11 | 12 => broker.set_confirms(manner, Duration::from_millis(random.u64(..500) >> random.u8(..8))),
        13 => _ = simulation.run_for(SECOND, publisher.suspend(Duration::from_millis(random.u64(..100)))),
        14 => broker.set_password("guest", "changed"),
        15 => broker.set_write_denied("fickle", true),
        16 => broker.set_queue_fault(SMALL_QUEUE, Some(QueueFault::Rejects)),
        17 => broker.set_queue_fault(SMALL_QUEUE, Some(QueueFault::StoresAndRejects)),
        18 => broker.set_publish_error(Some([506, 541][random.usize(..2)])),
        19 => broker.set_connection_limit_reached(true),
        _ => heal(broker, simulation, publisher),
    }
    simulation.advance(Duration::from_millis(random.u64(..4000) >> random.u8(..10)));
}

fn heal(broker: &Broker, simulation: &Simulation, publisher: &Publisher) {
    simulation.go_online();
    broker.set_alarm(false);
    broker.set_password("guest", "guest");
    broker.set_write_denied("fickle", false);
    broker.set_queue_fault(SMALL_QUEUE, None);
    broker.set_publish_error(None);
    broker.set_connection_limit_reached(false);
    publisher.resume();
}

fn run(seed: u64) {
    let mut random = Rng::with_seed(seed);
    let page_size = [64, 256, 1024][random.usize(..3)];
    let pages = random.usize(3000..20_000) / page_size + 1;
    let capacity = Capacity { pages, page_size, waits: 8, buffer: random.usize(384..3000), ..Capacity::host(4096) };
    let (window, heartbeat) = (1 << random.u8(..7), [0, 2, 30][random.usize(..3)] * SECOND);
    let rig = Rig::build(seed, capacity, random.u8(..4) == 0, |it| it.max_in_flight(window).heartbeat(heartbeat));
    let Rig { broker, simulation, publisher, .. } = &rig;
    broker.set_queue_limit(SMALL_QUEUE, random.usize(..10));
    broker.set_max_message_size(MAX_SIZE);
    broker.bind(QUEUE, "fickle", "#");
    if random.bool() {
        simulation.set_max_transfer(random.usize(20..600));
        simulation.set_send_buffer(random.usize(100..5000));
    }
    if random.u8(..3) == 0 {
        simulation.set_uplink(random.u64(2000..20_000));
        simulation.set_unsent_bytes_lost(true);
    }
    let (journal, mischief) = (Rc::new(Journal::default()), 7 << random.u8(1..6));
    for _ in 0..2 {
        simulation.spawn(publish(publisher.clone(), simulation.clock(), journal.clone(), random.fork(), mischief));
        simulation.spawn(transact(publisher.clone(), simulation.clock(), journal.clone(), random.fork(), mischief));
    }
    (0..random.usize(..40)).for_each(|_| disturb(&rig, &mut random));

    let closes_early = random.u8(..4) == 0;
    if closes_early {
        let left = simulation.block_on(publisher.close(Duration::from_millis(random.u64(..50))));
        let outcomes = rig.outcomes.lock().unwrap();
        let cut_short = outcomes
            .iter()
            .filter(|(_, it)| matches!(it, Outcome::Refused(Cause::Closed) | Outcome::Unknown(Cause::Closed)));
        let handed_back = left.as_ref().err().into_iter().flat_map(|it| it.messages());
        assert!(handed_back.map(|it| (it.tag(), it.outcome())).eq(cut_short.copied()));
    }
    heal(broker, simulation, publisher);
    broker.set_queue_limit(SMALL_QUEUE, usize::MAX);
    ["fickle", "late"].into_iter().for_each(|exchange| broker.bind(QUEUE, exchange, "#"));
    // The answers that were on their way are over by then.
    simulation.advance(10 * SECOND);
    while journal.tasks_done.get() < 4 {
        assert!(simulation.elapsed() < 60 * MINUTE, "a task hangs");
        simulation.advance(10 * SECOND);
    }
    if !closes_early {
        let flushed = simulation.block_on(publisher.flush(10 * MINUTE));
        assert!(matches!(flushed, Ok(()) | Err(Error::Undelivered(_))), "{flushed:?}");
        assert_eq!(publisher.pool_usage().used, 0);
        simulation.block_on(publisher.within(10 * MINUTE).begin()).expect("the last transaction has ended").rollback();
        simulation.block_on(publisher.close(MINUTE)).unwrap();
    }
    simulation.advance(SECOND);
    audit(&rig, &journal);
}

fn audit(rig: &Rig, journal: &Journal) {
    assert_eq!(rig.broker.seen().violations, [""; 0]);
    let (mut copies, mut order) = (BTreeMap::<u64, usize>::new(), Vec::new());
    for (queue, body) in
        [QUEUE, SMALL_QUEUE].into_iter().flat_map(|it| rig.broker.bodies(it).into_iter().map(move |body| (it, body)))
    {
        let (number, letters) = body.split_once(' ').unwrap();
        let number = number.parse().unwrap();
        assert_eq!(body, body_of(number, letters.len()));
        order.extend((queue == QUEUE && !copies.contains_key(&number)).then_some(number));
        *copies.entry(number).or_default() += 1;
    }
    let mut take_copies = |number: u64| copies.remove(&number).unwrap_or(0);

    let (accepted, outcomes) = (journal.accepted.borrow(), rig.outcomes.lock().unwrap());
    let outcome_of = BTreeMap::from_iter(outcomes.iter().copied());
    assert_eq!((outcome_of.len(), outcomes.len()), (accepted.len(), accepted.len()), "one outcome each");
    for &(number, aim) in accepted.iter() {
        let (copies, outcome) = (take_copies(number), outcome_of[&number]);
        let (is_true, cause) = match outcome {
            Outcome::Confirmed { may_repeat } => (copies == 1 || may_repeat && copies > 1, None),
            Outcome::Returned(reason) => (copies == 0, Some(reason.into())),
            Outcome::Refused(cause) => (copies == 0, Some(cause)),
            Outcome::Unknown(cause) => (true, Some(cause)),
        };
        let deserved = match aim {
            Aim::Queue | Aim::SmallQueue | Aim::FickleExchange | Aim::LateExchange => None,
            Aim::Unbound => Some(Reason::NoRoute),
            Aim::WrongUser => Some(Reason::WrongUserId),
            Aim::Oversize => Some(Reason::TooLarge),
        };
        let is_fair = cause.is_none_or(|cause| cause == Cause::Closed || Some(cause) == deserved.map(Cause::Amqp));
        assert!(is_true && is_fair, "message {number} for {aim:?} is {outcome:?}, with {copies} copies");
    }
    for aim in [Aim::Queue, Aim::FickleExchange, Aim::LateExchange] {
        let numbers = Vec::from_iter(accepted.iter().filter(|it| it.1 == aim).map(|it| it.0));
        let stored = numbers.iter().filter(|number| order.contains(number));
        assert!(order.iter().filter(|it| numbers.contains(it)).eq(stored), "first copies for {aim:?} are in order");
        let settled = outcomes.iter().map(|it| &it.0).filter(|number| numbers.contains(number));
        assert!(settled.eq(&numbers), "outcomes for {aim:?} are in order");
    }
    for (number, result) in journal.receipts.borrow().iter() {
        assert_eq!(*result, outcome_of[number].into_result());
    }

    for (members, result) in journal.transactions.borrow().iter() {
        let found = Vec::from_iter(members.iter().map(|&(number, _)| take_copies(number)));
        let missing = found.iter().filter(|&&copies| copies == 0).count();
        let is_true = match result {
            Some(Ok(())) => missing == 0,
            Some(Err(Error::Undelivered(failures))) => missing as u64 == failures.not_written,
            Some(Err(Error::Unknown(_))) | None => {
                missing == found.len()
                    || members.iter().zip(&found).all(|(it, &copies)| it.1 != Aim::Queue || copies == 1)
            }
            Some(Err(_)) => missing == found.len(),
        };
        assert!(is_true && found.iter().all(|&copies| copies <= 1), "{members:?} is {result:?}, with copies {found:?}");
    }
    assert_eq!(copies, BTreeMap::new(), "messages that were never accepted");
}

#[test]
fn every_outcome_is_true_under_random_faults() {
    let seeds = std::env::var("BATCHLING_AMQP_SEEDS").unwrap_or("0..100".into());
    let (first, end) = seeds.split_once("..").expect("FIRST..END");
    for seed in first.parse().unwrap()..end.parse().unwrap() {
        assert!(std::panic::catch_unwind(|| run(seed)).is_ok(), "seed {seed} failed");
    }
}
