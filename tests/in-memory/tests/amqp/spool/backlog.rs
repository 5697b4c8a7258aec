//! Storing, draining, closing, and a spool that is full.

use std::sync::Arc;
use std::time::Duration;

use batchling::amqp::{self, Config, Declaration, Memory, Message, Outcome};
use batchling::spool::Failure;
use batchling::{Capacity, Cause, Error, Limit};
use batchling_testkit::amqp::{Broker, Confirms};
use embassy_futures::join::join;
use embassy_sync::blocking_mutex::raw::CriticalSectionRawMutex;

use super::device::*;
use crate::{CONFIRMED, MINUTE, QUEUE, REPEATED, SECOND};

#[test]
fn a_backlog_far_larger_than_the_pool_drains_in_order_and_unflagged_after_a_power_cut() {
    let mut gateway = Device::disk(512 * KIB);
    gateway.capacity = Capacity::host(16 * KIB);
    for device in [Device::flash(256 * KIB).offline(), gateway.offline()] {
        device.store(&device.boot(), 0..500);
        device.simulation.cut_power();
        device.simulation.advance(60 * MINUTE);
        let publisher = device.boot();
        device.simulation.advance(SECOND);
        assert_eq!(status(&publisher).records, 500);
        assert!(status(&publisher).age.unwrap().abs_diff(60 * MINUTE) < 5 * SECOND, "{:?}", status(&publisher));
        device.publish_to(&publisher, "", 500..510);
        device.drain(&publisher);
        device.assert_queued(0..510);
        assert_eq!(device.numbers_with(CONFIRMED), Vec::from_iter(0..510));
        device.drain(&device.boot());
        device.assert_queued(0..510);
    }
}

#[test]
fn a_message_is_durable_within_the_interval_without_a_sync() {
    let device = Device::flash(64 * KIB).offline().with(|config| config.sync_interval(10 * SECOND));
    device.publish_to(&device.boot(), "", 0..1);
    device.simulation.advance(9 * SECOND);
    device.publish_to(&device.boot(), "", 1..2);
    device.simulation.advance(11 * SECOND);
    device.drain(&device.boot());
    device.assert_queued([1]);
}

#[test]
fn a_connected_publisher_does_not_wait_for_the_interval_and_syncs_once_for_each_message() {
    // These commits fit one segment. Opening the next would take a sync of its own.
    let device = Device::disk(2048 * KIB).with(|config| config.sync_interval(MINUTE));
    let publisher = device.boot();
    device.publish_to(&publisher, "", 0..1);
    device.simulation.advance(SECOND);
    device.assert_queued([0]);
    let before = device.file().syncs();
    for number in 1..11 {
        device.store(&publisher, number..number + 1);
        device.simulation.advance(SECOND);
    }
    device.assert_queued(0..11);
    assert_eq!(device.file().syncs() - before, 10);
}

#[test]
fn a_crash_flags_what_was_sent_and_not_the_backlog_of_an_outage() {
    for device in Device::both() {
        let publisher = device.boot();
        device.store(&publisher, 0..1);
        device.drain(&publisher);
        device.broker.set_confirms(Confirms::Each, MINUTE);
        device.store(&publisher, 1..4);
        device.simulation.advance(SECOND);
        device.simulation.go_offline();
        device.simulation.advance(SECOND);
        device.store(&publisher, 4..20);
        device.broker.set_confirms(Confirms::Each, Duration::ZERO);
        device.drain(&device.boot());
        device.assert_queued((0..4).chain(1..20));
        assert_eq!(device.numbers_with(REPEATED), [1, 2, 3]);
    }
}

#[test]
fn a_close_leaves_messages_stored_and_flags_only_those_in_flight() {
    for device in Device::both() {
        let device = device.with(|config| config.max_in_flight(3));
        let publisher = device.boot();
        device.store(&publisher, 0..1);
        device.drain(&publisher);
        device.broker.set_confirms(Confirms::Each, MINUTE);
        device.publish_to(&publisher, "", 1..40);
        let message = body(40);
        let receipt = device.wait(publisher.publish_tracked("", QUEUE, Message::new(&message).tag(40))).unwrap();
        let (flushed, closed) = device.wait(join(publisher.flush(MINUTE), publisher.close(SECOND)));
        assert!(closed.is_ok() && flushed == Err(Error::Closed), "{closed:?}, {flushed:?}");
        assert_eq!(device.wait(receipt), Err(Error::Unknown(Failure::LeftStored.into())));
        assert_eq!((status(&publisher).records, device.reports().len()), (40, 1));

        device.broker.set_confirms(Confirms::Each, Duration::ZERO);
        device.drain(&device.boot());
        device.assert_queued((0..4).chain(1..41));
        assert_eq!(device.numbers_with(REPEATED), [1, 2, 3]);
    }
}

#[test]
fn a_suspension_writes_the_outcomes_and_storing_goes_on() {
    let device = Device::flash(64 * KIB).with(|config| config.sync_interval(MINUTE));
    let publisher = device.boot();
    device.store(&publisher, 0..5);
    device.simulation.advance(SECOND);
    device.wait(publisher.suspend(SECOND));
    let publisher = device.boot();
    assert_eq!(status(&publisher).records, 0);
    device.wait(publisher.suspend(SECOND));
    device.store(&publisher, 5..8);
    device.drain(&device.boot());
    device.assert_queued(0..8);
    assert_eq!(device.numbers_with(REPEATED), [0u64; 0]);
}

#[test]
fn each_receipt_gets_its_own_outcome_behind_tracked_messages_of_an_earlier_boot() {
    for device in Device::both().map(Device::offline) {
        let publisher = device.boot();
        drop(publisher.try_publish_tracked("", "nowhere", Message::new("old")).unwrap());
        device.store(&publisher, 0..30);
        let publisher = device.boot();
        let receipts = [(QUEUE, 30), ("nowhere", 60), (QUEUE, 60)].map(|(queue, end)| {
            device.publish_to(&publisher, "", end..end + 1);
            device.wait(publisher.publish_tracked("", queue, Message::new("7"))).unwrap()
        });
        device.simulation.go_online();
        let returned = Err(Error::NotWritten(amqp::Reason::NoRoute.into()));
        assert_eq!(receipts.map(|receipt| device.wait(receipt)), [Ok(()), returned, Ok(())]);
        let Err(Error::Undelivered(failures)) = device.wait(publisher.flush(MINUTE)) else { panic!() };
        assert_eq!((failures.not_written, failures.unknown), (2, 0));
    }
}

#[test]
fn a_stored_declaration_goes_before_the_messages_that_follow_it() {
    let device = Device::flash(64 * KIB).offline();
    let publisher = device.boot();
    let declared = device.wait(publisher.within(SECOND).declare(Declaration::queue("new")));
    assert!(matches!(declared, Err(Error::TimedOut(_))), "{declared:?}");
    publisher.try_publish("", "new", Message::new("7")).unwrap();
    device.wait(publisher.sync(SECOND)).unwrap();
    device.drain(&device.boot());
    assert_eq!(device.numbers_in("new"), [7]);
}

#[test]
fn a_full_spool_makes_publishers_wait_and_drains_through_restarts() {
    for device in [Device::flash(16 * KIB), Device::disk(64 * KIB)] {
        let (mut next, mut queued) = (0, Vec::new());
        for _ in 0..3 {
            device.simulation.go_offline();
            let (publisher, first) = (device.boot().within(MINUTE), next);
            let error = loop {
                match device.wait(publisher.publish("", QUEUE, Message::new(&format!("{next:0400}")).tag(next))) {
                    Ok(()) => next += 1,
                    Err(error) => break error,
                }
            };
            for result in [Err(error), device.wait(publisher.sync(MINUTE))] {
                assert!(matches!(result, Err(Error::TimedOut(Some(it))) if it.cause() == Failure::Full.into()));
            }
            let left = device.wait(publisher.close(SECOND)).unwrap_err();
            let stored = first + status(&publisher).records;
            assert!(stored > first + 5 && left.messages().map(|message| message.tag()).eq(stored..next));
            assert!(left.messages().all(|message| message.outcome() == Outcome::Refused(Cause::Closed)));
            queued.extend(first..stored);
            device.drain(&device.boot());
            device.assert_queued(queued.clone());
        }
    }
}

#[test]
fn publishers_that_wait_for_a_full_spool_go_on_when_the_link_returns() {
    let device = Device::flash(16 * KIB).offline();
    let publisher = device.boot();
    let publish = async {
        for number in 0..300 {
            publisher.publish("", QUEUE, Message::new(&body(number))).await.unwrap();
        }
    };
    device.wait(join(publish, async {
        device.simulation.clock().sleep(MINUTE).await;
        assert_eq!(publisher.trouble().unwrap().cause(), Failure::Full.into());
        device.simulation.go_online();
    }));
    device.drain(&publisher);
    device.assert_queued(0..300);
}

#[test]
fn a_disk_that_fails_is_reported_and_loses_nothing() {
    let device = Device::disk(512 * KIB);
    let publisher = device.boot();
    device.store(&publisher, 0..5);
    device.file().set_failing(true);
    device.publish_to(&publisher, "", 5..10);
    let synced = device.wait(publisher.sync(5 * SECOND));
    assert!(matches!(synced, Err(Error::TimedOut(Some(it))) if it.cause() == Failure::Storage.into()), "{synced:?}");
    device.file().set_failing(false);
    device.drain(&publisher);
    device.assert_queued(0..10);

    device.file().set_failing(true);
    device.publish_to(&publisher, "", 10..12);
    let left = device.wait(publisher.close(SECOND)).unwrap_err();
    assert_eq!(Vec::from_iter(left.messages().map(|it| it.outcome())), [Outcome::Unknown(Cause::Closed); 2]);
}

#[test]
fn the_largest_message_passes_through_static_memory() {
    let device = Device::flash(64 * KIB);
    let platform = Box::leak(Box::new(device.simulation.power_on()));
    let memory = Box::leak(Box::new(Memory::<16>::new()));
    let (publisher, mut runner) = amqp::new(Config::new(Broker::ADDRESS), memory, platform).unwrap();
    let (spool, transport) = (device.wait(runner.spool(device.chip().storage())), device.simulation.transport());
    device.simulation.spawn_powered(async move { _ = join(spool.unwrap().run(), runner.run(transport)).await });

    let too_large = publisher.try_publish("", QUEUE, Message::new(&[0; 2000]));
    let Err(Error::TooLarge { size, limit, of: Limit::Spool }) = too_large else { panic!("{too_large:?}") };
    let largest = vec![7; 2000 - (size - limit)];
    for _ in 0..5 {
        device.wait(publisher.publish("", QUEUE, Message::new(&largest))).unwrap();
    }
    device.drain(&publisher);
    assert_eq!(Vec::from_iter(device.broker.messages(QUEUE).into_iter().map(|it| it.body)), [&largest[..]; 5]);
}

#[test]
fn a_message_that_fits_the_pool_but_no_segment_is_too_large() {
    let device = Device::disk(64 * KIB);
    let publisher = device.boot();
    for len in [10 * KIB, 100 * KIB, 1000 * KIB] {
        let published = publisher.try_publish("", QUEUE, Message::new(&vec![0; len]));
        assert!(matches!(published, Err(Error::TooLarge { limit: 7680, of: Limit::Spool, .. })), "{published:?}");
    }
}

#[test]
fn a_run_that_outgrows_a_smaller_pool_waits_for_a_larger_one() {
    let mut device = Device::disk(512 * KIB).offline();
    device.store(&device.boot(), 0..100);
    device.capacity = SMALL;
    device.simulation.go_online();
    let flushed = device.wait(device.boot().flush(MINUTE));
    assert!(matches!(flushed, Err(Error::TimedOut(Some(it))) if it.cause() == Failure::PoolTooSmall.into()));
    device.capacity = LARGE;
    device.drain(&device.boot());
    device.assert_queued(0..100);
}

#[test]
fn calls_that_cannot_work_say_why() {
    let device = Device::flash(64 * KIB);
    let begun = device.wait(device.boot().begin());
    assert!(matches!(begun, Err(Error::Config(why)) if why.contains("without a spool")), "{begun:?}");

    let platform = Arc::new(device.simulation.power_on());
    let (publisher, mut runner) =
        amqp::with_heap::<CriticalSectionRawMutex>(device.config.clone(), SMALL, platform).unwrap();
    assert!(matches!(device.wait(publisher.sync(SECOND)), Err(Error::Config(_))));
    publisher.try_publish("", QUEUE, Message::new("7")).unwrap();
    assert!(matches!(device.wait(runner.spool(device.chip().storage())), Err(Error::Config(_))));
    assert_eq!(publisher.spool_status(), None);
}
