//! Each message gets its own outcome, whatever befalls its neighbours.

use batchling::amqp::{Declaration, Header};
use batchling::{Error, Size};
use batchling_testkit::amqp::Confirms;

use super::*;

#[test]
fn discarding_for_a_missing_exchange_fails_only_its_own_message_and_repeats_none() {
    let rig = Rig::with(|config| config.discard_refused(true));
    let publish = |exchange, body| rig.publisher.try_publish_tracked(exchange, QUEUE, Message::new(body)).unwrap();
    let receipts = [publish("", "before"), publish("missing", "lost"), publish("", "after")];
    let missing = Err(Error::NotWritten(Reason::NoSuchExchange.into()));
    assert_eq!(receipts.map(|receipt| rig.simulation.block_on(receipt)), [Ok(()), missing, Ok(())]);
    assert_eq!(rig.settle(), [CONFIRMED, refused(Reason::NoSuchExchange), CONFIRMED]);
    assert_eq!(rig.bodies(), ["before", "after"]);
    assert_eq!(&*rig.publisher.last_reply().unwrap(), "NOT_FOUND - no exchange 'missing' in vhost '/'");
    assert_eq!(rig.broker.seen().connections, 1);
}

#[test]
fn a_message_that_closes_the_channel_among_others_is_singled_out() {
    let rig = Rig::new().warm();
    rig.broker.set_max_message_size(10);
    ["a", "b", "far too large", "c"].into_iter().for_each(|body| rig.publish(body));
    assert_eq!(rig.settle(), [REPEATED, REPEATED, refused(Reason::TooLarge), REPEATED]);
    assert_eq!(rig.bodies(), ["a", "b", "a", "b", "c"]);
}

#[test]
fn a_message_that_closes_the_connection_is_singled_out_too() {
    let rig = Rig::new();
    rig.broker.set_frame_max(4096);
    let (rig, long) = (rig.warm(), "x".repeat(5000));
    rig.publish("a");
    rig.publisher.try_publish("", QUEUE, Message::new("b").headers(&[Header::new("long", &long)])).unwrap();
    rig.publish("c");
    let outcomes = rig.settle();
    assert!(matches!(outcomes[..], [Outcome::Confirmed { .. }, _, Outcome::Confirmed { .. }]), "{outcomes:?}");
    assert_eq!(outcomes[1], refused(Reason::Other(501)));
}

#[test]
fn a_stream_of_refused_messages_costs_one_publish_each() {
    let rig = Rig::new();
    (0..200).for_each(|_| rig.publisher.try_publish("", QUEUE, Message::new("x").user_id("other")).unwrap());
    assert_eq!(rig.settle(), [refused(Reason::WrongUserId); 200]);
    assert_eq!(rig.broker.seen().publishes, 200);
}

#[test]
fn a_message_queued_before_its_exchange_was_deleted_is_not_called_refused() {
    let rig = Rig::with(|config| config.discard_refused(true));
    rig.broker.bind(QUEUE, "sensors", "#");
    let publish = |body| rig.publisher.try_publish("sensors", "a.b", Message::new(body)).unwrap();
    publish("first");
    assert_eq!(rig.settle(), [CONFIRMED]);
    rig.broker.set_confirms(Confirms::Each, 10 * SECOND);
    publish("queued");
    rig.simulation.advance(SECOND);
    rig.broker.delete_exchange("sensors");
    publish("too late");
    assert_eq!(rig.settle(), [Outcome::Unknown(Reason::NoSuchExchange.into()); 2]);
    assert_eq!(rig.bodies(), ["first", "queued"]);
}

#[test]
fn a_return_belongs_to_its_own_message_however_the_acks_come() {
    for manner in [Confirms::Each, Confirms::Together, Confirms::Reversed] {
        for size in [0, 20, 20_000] {
            let (rig, body) = (Rig::new().warm(), "x".repeat(size));
            rig.broker.set_confirms(manner, SECOND);
            for key in [QUEUE, "unbound", QUEUE] {
                rig.publisher.try_publish("", key, Message::new(&body)).unwrap();
            }
            assert_eq!(rig.settle(), [CONFIRMED, Outcome::Returned(Reason::NoRoute), CONFIRMED], "{manner:?} {size}");
            assert!(rig.simulation.elapsed() < 2 * SECOND, "they were not in flight together");
        }
    }
}

#[test]
fn a_direct_reply_is_not_reported_as_returned() {
    let (rig, requester) = (Rig::new(), "amq.rabbitmq.reply-to.g1h2");
    rig.broker.set_queue_limit(requester, 1);
    rig.publisher.try_publish("", requester, Message::new("pong")).unwrap();
    assert_eq!((rig.settle(), rig.broker.bodies(requester)), (vec![CONFIRMED], vec!["pong".into()]));
}

#[test]
fn a_return_from_a_delayed_message_exchange_names_the_way_out() {
    let rig = Rig::new();
    for declaration in [Declaration::exchange("later", "x-delayed-message"), Declaration::binding(QUEUE, "later", "a")]
    {
        rig.simulation.block_on(rig.publisher.declare(declaration)).unwrap();
    }
    let publish = |message| rig.simulation.block_on(rig.publisher.try_publish_tracked("later", "a", message).unwrap());
    let error = publish(Message::new("x")).unwrap_err().to_string();
    assert!(error.contains("for a delayed-message exchange, turn mandatory off"), "{error}");
    assert_eq!(publish(Message::new("x").mandatory(false)), Ok(()));
}

#[test]
fn a_flush_of_an_idle_publisher_needs_no_time() {
    let rig = Rig::new();
    let flush = || rig.simulation.block_on(rig.publisher.flush(Duration::ZERO));
    assert_eq!(flush(), Ok(()));
    let receipt = rig.publisher.try_publish_tracked("", QUEUE, Message::new("a")).unwrap();
    assert!(matches!(flush(), Err(Error::TimedOut(_))));
    rig.simulation.block_on(receipt).unwrap();
    assert_eq!(flush(), Ok(()));
    rig.simulation.advance(MINUTE);
    assert_eq!(flush(), Ok(()));
}

#[test]
fn a_flush_reports_a_return_once() {
    let rig = Rig::new();
    rig.publisher.try_publish("", "unbound", Message::new("x")).unwrap();
    let Err(Error::Undelivered(failures)) = rig.simulation.block_on(rig.publisher.flush(MINUTE)) else { panic!() };
    assert_eq!((failures.not_written, failures.unknown, failures.cause), (1, 0, Reason::NoRoute.into()));
    assert_eq!(rig.simulation.block_on(rig.publisher.flush(MINUTE)), Ok(()));
}

#[test]
fn a_close_ends_a_large_publish_that_waits_for_a_receipt() {
    let rig = Rig::build(0, Capacity { waits: 2, buffer: 512, ..Capacity::host(1 << 20) }, false, |config| config);
    rig.simulation.go_offline();
    (0..2).for_each(|_| drop(rig.publisher.try_publish_tracked("", QUEUE, Message::new("x")).unwrap()));
    let body = vec![0; 100_000];
    let mut publish = Box::pin(rig.publisher.publish_tracked("", QUEUE, Message::new(&body)));
    assert!(rig.simulation.run_for(SECOND, &mut publish).is_none());
    assert!(rig.simulation.run_for(SECOND, rig.publisher.close(MINUTE)).is_none());
    assert_eq!(rig.simulation.block_on(publish).unwrap_err(), Error::Closed);
}

#[test]
fn dropped_receipts_leak_nothing_and_held_ones_name_the_limit() {
    let rig = Rig::build(0, Capacity { waits: 2, buffer: 512, ..Capacity::host(4096) }, false, |config| config);
    let publish = || rig.simulation.block_on(rig.publisher.publish_tracked("", QUEUE, Message::new("x")));
    (0..50).for_each(|_| drop(publish().unwrap()));
    assert_eq!(rig.settle().len(), 50);
    let _held = [publish().unwrap(), publish().unwrap()];
    assert_eq!(publish().unwrap_err(), Error::TooSmall { size: Size::Waits, needed: 3 });
}
