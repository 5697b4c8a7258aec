//! A broker that refuses the login, an exchange or a queue.

use batchling::Error;
use batchling::amqp::{Declaration, Message, Outcome, Reason};

use super::device::*;
use crate::{CONFIRMED, MINUTE, QUEUE, REPEATED, SECOND, refused};

#[track_caller]
fn assert_kept(result: Result<(), Error>, reason: Reason) {
    assert!(matches!(result, Err(Error::Kept(trouble)) if trouble.cause() == reason.into()), "{result:?}");
}

#[test]
fn a_refused_login_discards_nothing_even_if_refusals_are_discarded() {
    let device = Device::flash(64 * KIB).with(|config| config.credentials("sensor", "new").discard_refused(true));
    device.broker.set_password("sensor", "old");
    let publisher = device.boot();
    device.store(&publisher, 0..50);
    let mut receipt = device.wait(publisher.publish_tracked("", QUEUE, Message::new("50"))).unwrap();
    assert_kept(device.wait(publisher.flush(MINUTE)), Reason::LoginRefused);
    assert_kept(device.wait(receipt.within(MINUTE)), Reason::LoginRefused);
    device.wait(publisher.close(SECOND)).unwrap();
    device.broker.set_password("sensor", "new");
    device.drain(&device.boot());
    device.assert_queued(0..51);
    assert_eq!(device.numbers_with(CONFIRMED).len(), 51);
}

#[test]
fn a_refused_exchange_is_discarded_if_that_is_asked_for() {
    let device = Device::flash(64 * KIB).with(|config| config.discard_refused(true));
    let publisher = device.boot();
    device.publish_to(&publisher, "missing", 0..2);
    device.store(&publisher, 2..4);
    assert!(matches!(device.wait(publisher.flush(MINUTE)), Err(Error::Undelivered(_))));
    device.drain(&device.boot());
    device.assert_queued(2..4);
    assert_eq!(device.numbers_with(refused(Reason::NoSuchExchange)), [0, 1]);
}

#[test]
fn others_and_a_declaration_pass_more_refused_messages_than_the_pool_holds_and_are_not_repeated() {
    let device = Device::flash(256 * KIB);
    let publisher = device.boot();
    for round in 0..10 {
        device.publish_to(&publisher, "late", 1000 + round * 20..1020 + round * 20);
        device.publish_to(&publisher, "", round * 10..round * 10 + 10);
    }
    assert_kept(device.wait(publisher.flush(MINUTE)), Reason::NoSuchExchange);
    device.assert_queued(0..100);
    device.simulation.advance(5 * SECOND);
    let written = device.chip().bytes_written();
    device.simulation.advance(30 * SECOND);
    assert_eq!(device.chip().bytes_written(), written, "attempts wear the flash");
    assert_eq!(publisher.trouble().unwrap().topic(), Some("late"));

    let publisher = device.boot();
    assert_eq!(status(&publisher).records, 200);
    for declaration in [Declaration::exchange("late", "topic"), Declaration::binding(QUEUE, "late", QUEUE)] {
        device.wait(publisher.declare(declaration)).unwrap();
    }
    device.drain(&publisher);
    device.assert_queued((0..100).chain(1000..1200));
}

#[test]
fn receipts_of_refused_messages_are_told_and_can_be_awaited_again() {
    for device in Device::both() {
        let publisher = device.boot();
        let mut receipts = [("late", 0), ("", 1), ("late", 2)].map(|(exchange, number)| {
            let mut receipt = publisher.try_publish_tracked(exchange, QUEUE, Message::new(&body(number))).unwrap();
            let result = device.wait(receipt.within(MINUTE));
            if exchange.is_empty() {
                result.unwrap()
            } else {
                assert_kept(result, Reason::NoSuchExchange)
            }
            receipt
        });
        assert_kept(device.wait(receipts[0].within(MINUTE)), Reason::NoSuchExchange);
        device.broker.bind(QUEUE, "late", QUEUE);
        device.simulation.advance(5 * SECOND);
        assert_eq!([0, 2].map(|index| device.wait(receipts[index].within(SECOND))), [Ok(()); 2]);
        device.assert_queued([1, 0, 2]);
        assert_eq!(device.numbers_with(REPEATED), [0u64; 0]);
    }
}

#[test]
fn more_refused_exchanges_than_are_told_apart_all_drain_in_order() {
    for device in Device::both() {
        let (publisher, exchanges) = (device.boot(), Vec::from_iter((0..12).map(|index| format!("late-{index}"))));
        for number in 0..48 {
            device.publish_to(&publisher, &exchanges[number as usize % 12], number..number + 1);
        }
        assert_kept(device.wait(publisher.flush(MINUTE)), Reason::NoSuchExchange);
        device.wait(publisher.close(SECOND)).unwrap();
        let publisher = device.boot();
        for exchange in exchanges.iter().rev() {
            device.broker.bind(QUEUE, exchange, QUEUE);
            device.simulation.advance(SECOND);
        }
        device.drain(&publisher);
        let mut numbers = device.numbers_in(QUEUE);
        numbers.sort_by_key(|number| number % 12);
        assert!(numbers.into_iter().eq((0..12).flat_map(|first| (first..48).step_by(12))));
    }
}

#[test]
fn a_queue_that_fills_takes_the_backlog_in_steps() {
    for device in Device::both().map(Device::offline) {
        let publisher = device.boot();
        device.store(&publisher, 0..90);
        device.simulation.go_online();
        for limit in [30, 60, 90] {
            device.broker.set_queue_limit(QUEUE, limit);
            device.simulation.advance(10 * SECOND);
            device.assert_queued(0..limit as u64);
        }
        device.drain(&publisher);
        let confirmed = device.reports().into_iter().filter(|it| matches!(it.outcome, Outcome::Confirmed { .. }));
        assert!(confirmed.map(|report| report.number).eq(0..90));
    }
}
