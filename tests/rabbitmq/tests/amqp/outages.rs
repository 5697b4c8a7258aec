//! A node of its own is killed, and comes back.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::thread;

use batchling_kafka::wait_for;
use batchling_std::amqp::{Builder, Outcome, Settled};

use super::*;

#[test]
fn no_confirmed_message_is_missing_after_kills_and_an_alarm_under_load() {
    let mut node = RabbitMq::start("");
    let (confirmed, flagged) = (Arc::new(AtomicU64::new(0)), Arc::new(AtomicU64::new(0)));
    let counters = (confirmed.clone(), flagged.clone());
    let count = move |message: &Settled<'_>| {
        if let Outcome::Confirmed { may_repeat } = message.outcome() {
            counters.0.fetch_add(1, Relaxed);
            counters.1.fetch_add(may_repeat.into(), Relaxed);
        }
    };
    let builder = Builder::from_url(node.url()).unwrap().buffer_memory(1 << 20);
    let publisher = builder.configure(|config| config.on_outcome(count)).connect().unwrap().within(5 * PATIENCE);
    publisher.declare(Declaration::queue("load")).unwrap();

    let stop = Arc::new(AtomicBool::new(false));
    let (sender, stopped) = (publisher.clone(), stop.clone());
    let load = thread::spawn(move || {
        let numbers = (0u64..).take_while(|_| !stopped.load(Relaxed));
        numbers.inspect(|number| sender.publish("", "load", Message::new(&number.to_string())).unwrap()).count() as u64
    });
    let wait_for_more = || {
        let goal = confirmed.load(Relaxed) + 10_000;
        wait_for("more confirms", || (confirmed.load(Relaxed) >= goal).then_some(()));
    };
    wait_for_more();
    node.restart("disk_free_limit.absolute = 1000000GB");
    wait_for("the alarm", || publisher.trouble().filter(|trouble| trouble.cause() == Reason::Blocked.into()));
    node.restart("");
    wait_for_more();
    stop.store(true, Relaxed);
    let published = load.join().unwrap();
    publisher.close(PATIENCE).unwrap();
    assert_eq!(confirmed.load(Relaxed), published);

    let mut seen = BTreeSet::new();
    let numbers = node.drain_texts("load").into_iter().map(|body| body.parse::<u64>().unwrap());
    let (firsts, repeats): (Vec<_>, Vec<_>) = numbers.partition(|&number| seen.insert(number));
    let repeated = BTreeSet::from_iter(repeats);
    assert!(firsts.into_iter().eq(0..published), "each is there, and first copies are in order");
    assert!(repeated.len() as u64 <= flagged.load(Relaxed));
    println!(
        "{published} confirmed, none missing, {} repeated, {flagged:?} marked as perhaps repeated",
        repeated.len()
    );
}
