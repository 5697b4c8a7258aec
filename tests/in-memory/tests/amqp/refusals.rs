//! A refusal ends waits, and keeps the messages.

use batchling::amqp::Declaration;
use batchling::{Error, Trouble};
use batchling_testkit::amqp::{Confirms, QueueFault};

use super::*;

const EXCHANGE: &str = "sensors";

/// Makes the broker refuse, or with `false` stop refusing.
type Switch = fn(&Broker, bool);

const MISTAKES: [(Switch, Reason, Option<&str>); 3] = [
    (|broker, on| broker.set_password("guest", if on { "changed" } else { "guest" }), Reason::LoginRefused, None),
    (|broker, on| broker.set_write_denied(EXCHANGE, on), Reason::AccessRefused, Some(EXCHANGE)),
    (
        |broker, on| if on { broker.delete_exchange(EXCHANGE) } else { broker.bind(QUEUE, EXCHANGE, "#") },
        Reason::NoSuchExchange,
        Some(EXCHANGE),
    ),
];

const PASSING: [(Switch, Reason); 5] = [
    (|broker, on| broker.set_queue_fault(QUEUE, on.then_some(QueueFault::Rejects)), Reason::Rejected),
    (|broker, on| broker.set_queue_limit(QUEUE, if on { 0 } else { usize::MAX }), Reason::Rejected),
    (|broker, on| broker.set_publish_error(on.then_some(506)), Reason::Other(506)),
    (|broker, on| broker.set_publish_error(on.then_some(541)), Reason::Other(541)),
    (|broker, on| broker.set_connection_limit_reached(on), Reason::Other(530)),
];

impl Rig {
    fn with_exchange(configure: impl FnOnce(Config) -> Config) -> Self {
        let rig = Self::build(0, Capacity::host(1 << 20), false, configure);
        rig.broker.bind(QUEUE, EXCHANGE, "#");
        rig
    }

    /// Publishes the numbers below `count` to the exchange, and gives their bodies.
    fn publish_numbers(&self, count: usize) -> Vec<String> {
        let bodies = Vec::from_iter((0..count).map(|number| number.to_string()));
        bodies.iter().for_each(|body| self.publisher.try_publish(EXCHANGE, "a", Message::new(body)).unwrap());
        bodies
    }

    #[track_caller]
    fn flush_until_kept(&self) -> Trouble {
        kept(self.simulation.block_on(self.publisher.flush(MINUTE)))
    }
}

#[track_caller]
fn kept(result: Result<(), Error>) -> Trouble {
    match result {
        Err(Error::Kept(trouble)) => trouble,
        other => panic!("{other:?}"),
    }
}

#[test]
fn a_mistake_shows_at_once_and_loses_nothing() {
    for (switch, reason, topic) in MISTAKES {
        let rig = Rig::with_exchange(|config| config);
        switch(&rig.broker, true);
        let mut bodies = rig.publish_numbers(1000);
        let mut receipt = rig.publisher.try_publish_tracked(EXCHANGE, "a", Message::new("last")).unwrap();
        bodies.push("last".into());
        for _ in 0..2 {
            for trouble in [rig.flush_until_kept(), kept(rig.simulation.block_on(&mut receipt))] {
                assert_eq!((trouble.cause(), trouble.topic()), (reason.into(), topic));
            }
        }
        assert!(rig.simulation.elapsed() < SECOND);
        rig.simulation.advance(MINUTE);
        assert_eq!(rig.publisher.trouble().unwrap().cause(), reason.into());

        switch(&rig.broker, false);
        rig.simulation.advance(2 * SECOND);
        assert_eq!(rig.simulation.block_on(receipt), Ok(()));
        assert_eq!(rig.settle(), [CONFIRMED; 1001]);
        assert_eq!((rig.bodies(), rig.publisher.trouble()), (bodies, None));
    }
}

#[test]
fn a_refusal_of_three_seconds_loses_nothing_and_fails_no_flush() {
    for (switch, reason) in PASSING {
        let rig = Rig::with_exchange(|config| config);
        switch(&rig.broker, true);
        let bodies = rig.publish_numbers(1000);
        let mut flush = Box::pin(rig.publisher.flush(MINUTE));
        assert_eq!(rig.simulation.run_for(3 * SECOND, &mut flush), None, "{reason:?}");
        switch(&rig.broker, false);
        assert_eq!(rig.simulation.block_on(flush), Ok(()), "{reason:?}");
        assert_eq!(rig.bodies(), bodies);
    }
}

#[test]
fn a_flush_rides_out_a_short_refusal_of_a_login_that_has_worked() {
    let rig = Rig::new().warm();
    rig.broker.set_password("guest", "changed");
    rig.broker.close_connections();
    rig.publish("a");
    assert_eq!(rig.simulation.run_for(3 * SECOND, rig.publisher.flush(MINUTE)), None);
    assert_eq!(rig.flush_until_kept().cause(), Reason::LoginRefused.into());
}

#[test]
fn a_refusal_that_lasts_is_reported_within_a_minute_and_still_loses_nothing() {
    for (switch, reason) in PASSING {
        let rig = Rig::with_exchange(|config| config);
        switch(&rig.broker, true);
        let bodies = rig.publish_numbers(1000);
        for _ in 0..10 {
            assert_eq!(rig.flush_until_kept().cause(), reason.into());
        }
        switch(&rig.broker, false);
        rig.settle();
        assert_eq!(rig.bodies(), bodies, "{reason:?}");
    }
}

#[test]
fn a_full_queue_does_not_flood_its_neighbour_with_repeats() {
    let rig = Rig::with_exchange(|config| config);
    rig.broker.bind("full", EXCHANGE, "#");
    rig.broker.set_queue_limit("full", 0);
    rig.publish_numbers(1000);
    while rig.simulation.elapsed() < 10 * MINUTE {
        assert_eq!(rig.flush_until_kept().topic(), Some(EXCHANGE));
    }
    let during_the_stall = rig.bodies().len();
    assert!(during_the_stall < 35, "{during_the_stall}");

    // Its consumer takes ten messages, and stops again.
    rig.broker.set_queue_limit("full", 10);
    rig.simulation.advance(MINUTE);
    assert_eq!(rig.broker.bodies("full").len(), 10);
    assert!(rig.bodies().len() < during_the_stall + 35, "{}", rig.bodies().len());
}

#[test]
fn a_full_queue_gets_the_rest_when_it_has_room() {
    for manner in [Confirms::Each, Confirms::Together, Confirms::Reversed] {
        let rig = Rig::new().warm();
        rig.broker.set_confirms(manner, SECOND);
        rig.broker.set_queue_limit(QUEUE, 2);
        ["a", "b", "c", "d"].into_iter().for_each(|body| rig.publish(body));
        assert_eq!(rig.flush_until_kept().topic(), Some(QUEUE));
        rig.broker.set_queue_limit(QUEUE, 4);
        assert_eq!(rig.settle(), [CONFIRMED, CONFIRMED, REPEATED, REPEATED]);
        assert_eq!(rig.bodies(), ["a", "b", "c", "d"]);
    }
}

#[test]
fn a_rejected_message_may_have_been_stored() {
    let rig = Rig::new();
    rig.broker.set_queue_fault(QUEUE, Some(QueueFault::StoresAndRejects));
    let receipt = rig.publisher.try_publish_tracked("", QUEUE, Message::new("a")).unwrap();
    rig.simulation.block_on(rig.publisher.close(SECOND)).unwrap_err();
    assert_eq!(rig.simulation.block_on(receipt), Err(Error::Unknown(Cause::Closed)));
    assert_eq!(rig.bodies()[0], "a");
}

#[test]
fn refused_exchanges_do_not_stop_a_healthy_one_or_repeat_its_messages() {
    let rig = Rig::with_exchange(|config| config.max_in_flight(4));
    for number in 0..300 {
        rig.publisher.try_publish(&format!("missing-{}", number % 3), "a", Message::new("kept")).unwrap();
        let receipt = rig.publisher.try_publish_tracked(EXCHANGE, "a", Message::new(&number.to_string())).unwrap();
        assert_eq!(rig.simulation.run_for(SECOND, receipt), Some(Ok(())));
        rig.simulation.advance(SECOND / 10);
    }
    assert_eq!(rig.bodies(), Vec::from_iter((0..300).map(|number| number.to_string())));
    assert_eq!(rig.broker.seen().connections, 1);
}

#[test]
fn more_refused_exchanges_than_are_told_apart_all_recover_in_order() {
    let rig = Rig::with_exchange(|config| config);
    let names = Vec::from_iter((0..50).map(|number| format!("late-{number}")));
    for body in ["first", "second"] {
        names.iter().for_each(|name| rig.publisher.try_publish(name, "a", Message::new(body)).unwrap());
    }
    rig.flush_until_kept();
    for name in names.iter().rev() {
        rig.broker.set_queue_limit(name, 2);
        rig.broker.bind(name, name, "#");
        rig.simulation.advance(SECOND / 3);
    }
    assert_eq!(rig.settle(), [CONFIRMED; 100]);
    names.iter().for_each(|name| assert_eq!(rig.broker.bodies(name), ["first", "second"]));
}

#[test]
fn a_missing_exchange_can_be_declared_behind_its_messages() {
    let rig = Rig::new();
    let mut receipt = rig.publisher.try_publish_tracked("late", "a", Message::new("x").mandatory(false)).unwrap();
    kept(rig.simulation.block_on(&mut receipt));
    rig.simulation.advance(MINUTE);
    rig.simulation.block_on(rig.publisher.declare(Declaration::exchange("late", "fanout"))).unwrap();
    assert_eq!(rig.simulation.block_on(receipt), Ok(()));
}

#[test]
fn kept_messages_are_not_returned_between_declaring_their_exchange_and_binding_it() {
    let rig = Rig::new();
    rig.simulation.set_latency(SECOND / 10);
    rig.publisher.try_publish("late", "a", Message::new("x")).unwrap();
    rig.flush_until_kept();
    for declaration in
        [Declaration::exchange("late", "fanout"), Declaration::queue("new"), Declaration::binding("new", "late", "")]
    {
        rig.simulation.block_on(rig.publisher.declare(declaration)).unwrap();
    }
    assert_eq!(rig.settle(), [CONFIRMED]);
}

#[test]
fn a_publish_that_finds_no_room_waits_and_names_the_refusal() {
    for (switch, reason, topic) in MISTAKES {
        let rig = Rig::with_exchange(|config| config.send_timeout(MINUTE));
        switch(&rig.broker, true);
        let body = [0; 10_000];
        let publish = || rig.simulation.block_on(rig.publisher.publish(EXCHANGE, "a", Message::new(&body)));
        let Some(Error::TimedOut(Some(trouble))) = (0..200).find_map(|_| publish().err()) else { panic!() };
        assert_eq!((trouble.cause(), trouble.topic()), (reason.into(), topic));
        assert!(rig.simulation.elapsed() >= MINUTE);
    }
}

#[test]
fn a_close_hands_back_kept_messages_in_order_and_names_the_refusal() {
    let rig = Rig::new();
    for (tag, exchange) in (0..).zip(["missing", "", "missing", "absent"]) {
        rig.publisher.try_publish(exchange, QUEUE, Message::new("x").tag(tag)).unwrap();
    }
    let left = rig.simulation.block_on(rig.publisher.close(SECOND)).unwrap_err();
    let unsent = [0, 2, 3].map(|tag| (tag, Outcome::Refused(Cause::Closed)));
    assert_eq!(Vec::from_iter(left.messages().map(|message| (message.tag(), message.outcome()))), unsent);
    assert_eq!(left.trouble().unwrap().cause(), Reason::NoSuchExchange.into());
}

#[test]
fn a_refused_login_ends_a_declaration_and_a_commit() {
    let rig = Rig::with(|config| config.credentials("guest", "hush"));
    let transaction = rig.begin(&["a"]);
    assert_eq!(rig.commit(transaction), Err(Error::NotWritten(Reason::LoginRefused.into())));
    let trouble = kept(rig.simulation.block_on(rig.publisher.declare(Declaration::queue("new"))));
    assert_eq!(trouble.cause(), Reason::LoginRefused.into());
}

#[test]
fn discarding_is_opt_in_and_reported() {
    let nack: Switch = |broker, _| broker.set_queue_fault(QUEUE, Some(QueueFault::StoresAndRejects));
    let mistakes = MISTAKES.map(|(switch, reason, _)| (switch, refused(reason)));
    for (switch, outcome) in mistakes.into_iter().chain([(nack, Outcome::Unknown(Reason::Rejected.into()))]) {
        let rig = Rig::with_exchange(|config| config.discard_refused(true));
        switch(&rig.broker, true);
        rig.publish_numbers(3);
        let Err(Error::Undelivered(failures)) = rig.simulation.block_on(rig.publisher.flush(SECOND)) else { panic!() };
        assert_eq!((failures.not_written + failures.unknown, failures.topic()), (3, Some(EXCHANGE)));
        assert_eq!(rig.settle(), [outcome; 3]);
    }
}

#[test]
fn a_fault_that_recurs_stays_in_trouble_until_it_has_been_quiet() {
    let rig = Rig::new();
    rig.broker.set_confirms(Confirms::Each, SECOND);
    for _ in 0..3 {
        rig.publish("a");
        rig.simulation.advance(SECOND / 2);
        rig.simulation.cut_connections();
        assert_eq!(rig.settle(), [REPEATED]);
    }
    assert_eq!(rig.publisher.trouble().unwrap().cause(), Cause::Disconnected);
    rig.simulation.advance(2 * MINUTE);
    assert_eq!(rig.publisher.trouble(), None);
}
