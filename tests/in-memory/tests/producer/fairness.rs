//! Room in the pool, and places among the waiters, are shared fairly.

use crate::rig::*;
use batchling::{Capacity, Error, Memory, Record};
use batchling_testkit::Fault;
use std::{
    cell::{Cell, RefCell},
    rc::Rc,
};

/// Starts a task that sends `value`, and then adds `number` to `accepted`.
fn spawn_sender(rig: &Rig, number: usize, value: String, accepted: &Rc<RefCell<Vec<usize>>>) {
    let (topic, accepted) = (rig.topic.clone(), Rc::clone(accepted));
    rig.simulation.spawn(async move {
        topic.send(Record::new(&value)).await.unwrap();
        accepted.borrow_mut().push(number);
    });
}

#[test]
fn waiting_senders_are_served_in_order_whatever_their_size() {
    let rig = Rig::new(cluster(1, 1), defaults());
    rig.simulation.set_uplink(200_000);
    rig.fill(1000);
    let (begun, accepted) = (Rc::new(Cell::new(0)), Rc::new(RefCell::new(Vec::new())));
    for size in [5000, 1000, 20_000, 300].repeat(3) {
        let (topic, begun, accepted) = (rig.topic.clone(), Rc::clone(&begun), Rc::clone(&accepted));
        rig.simulation.spawn(async move {
            for _ in 0..10 {
                let number = begun.replace(begun.get() + 1);
                topic.send(Record::new(&vec![0; size])).await.unwrap();
                accepted.borrow_mut().push(number);
            }
        });
    }
    rig.pass(secs(60));
    assert_eq!(*accepted.borrow(), Vec::from_iter(0..120));
}

#[test]
fn senders_that_never_pause_each_get_their_share_of_a_slow_link() {
    let rig = Rig::new(cluster(1, 1), defaults());
    rig.simulation.set_uplink(100_000);
    rig.fill(1000);
    let counts = [(); 64].map(|()| Rc::new(Cell::new(0)));
    for count in counts.clone() {
        let topic = rig.topic.clone();
        rig.simulation.spawn(async move {
            while topic.send(Record::new(&[0; 1000])).await.is_ok() {
                count.set(count.get() + 1);
            }
        });
    }
    rig.pass(secs(10));
    let counts = counts.map(|count| count.get());
    assert!(counts.iter().all(|&count| count >= 8), "{counts:?}");
}

#[test]
fn only_senders_that_can_go_are_woken() {
    const SENDERS: usize = 1000;
    let (rig, accepted) = (Rig::new(cluster(1, 1), defaults()), Rc::default());
    rig.simulation.set_uplink(2_000_000);
    (0..SENDERS).for_each(|number| spawn_sender(&rig, number, "x".repeat(2000), &accepted));
    rig.pass(secs(60));
    let polls = rig.simulation.stats().polls;
    assert!(accepted.borrow().len() == SENDERS && polls < 6 * SENDERS, "{polls} polls");
}

#[test]
fn a_sender_that_gives_up_does_not_hold_up_those_behind_it() {
    let (rig, accepted) = (Rig::new(cluster(1, 1), defaults()), Rc::default());
    rig.simulation.block_on(rig.producer.suspend(ms(0)));
    rig.send_all(&numbered(30, 1000));
    let topic = rig.topic.clone().within(secs(5));
    rig.simulation.spawn(async move {
        assert!(matches!(topic.send(Record::new(&[0; 40_000])).await, Err(Error::TimedOut(_))));
    });
    spawn_sender(&rig, 1, "x".repeat(1000), &accepted);
    rig.pass(secs(5));
    assert_eq!(*accepted.borrow(), [1]);
}

#[test]
fn the_backlog_of_one_topic_leaves_room_for_another() {
    for capacity in [DEVICE, GATEWAY] {
        let rig = Rig::sized(cluster(1, 1).with_topic("alarms", 1), defaults(), capacity);
        let alarms = rig.producer.topic("alarms").unwrap();
        rig.simulation.go_offline();
        rig.fill(100);
        spawn_sender(&rig, 0, "x".repeat(1000), &Rc::default());
        rig.pass(secs(1));
        assert_eq!(alarms.try_send(Record::new(&[0; 200])), Ok(()));
    }
}

#[test]
fn a_refused_topic_never_stops_a_healthy_one() {
    let refusals: [fn(&Rig); 3] = [
        |rig| rig.cluster.delete_topic(TOPIC),
        |rig| rig.cluster.deny_writes(TOPIC),
        |rig| rig.cluster.deny_describes(TOPIC),
    ];
    for refuse in refusals {
        for capacity in [DEVICE, GATEWAY] {
            let rig = Rig::sized(cluster(2, 2).with_topic("alarms", 2), defaults(), capacity);
            refuse(&rig);
            let topic = rig.topic.clone();
            rig.simulation.spawn(async move { while topic.send(Record::new(&[0; 100])).await.is_ok() {} });
            rig.pass(ms(1));
            let alarms = rig.producer.topic("alarms").unwrap();
            for value in numbered(30, 200) {
                let alarm = async { alarms.send_tracked(Record::new(&value)).await?.await };
                assert!(matches!(rig.simulation.run_for(ms(500), alarm), Some(Ok(_))), "{value}");
                rig.pass(ms(700));
            }
            assert_eq!(rig.outcomes().len(), 30, "only the alarms have outcomes");
        }
    }
}

/// Refuses a topic that the broker has accepted so far, just as it fills a small pool and has its backlog routed.
fn refuse_as_the_pool_fills(seed: u64) {
    let mut random = fastrand::Rng::with_seed(seed);
    let (pages, page_size, partitions) = (random.usize(10..30), [64, 256][random.usize(..2)], random.usize(2..8));
    let cluster = cluster(2, random.i32(8..12)).with_topic("alarms", 2);
    let rig = Rig::with(cluster, defaults(), |simulation, config| {
        simulation.set_wall_clock_known(random.bool());
        simulation.producer_with(config, Capacity { pages, page_size, partitions, ..DEVICE })
    });
    rig.simulation.set_latency(ms(random.u64(1..20)));
    rig.deliver("accepted");
    if random.bool() {
        rig.cluster.deny_writes(TOPIC)
    } else {
        rig.cluster.deny_describes(TOPIC)
    }
    let (topic, clock, pause) = (rig.topic.clone(), rig.simulation.clock(), ms(random.u64(..2)));
    let value = vec![0; random.usize(4..page_size * 3 / 2)];
    rig.simulation.spawn(async move {
        while topic.send(Record::new(&value)).await.is_ok() {
            clock.sleep(pause).await;
        }
    });
    let alarms = rig.producer.topic("alarms").unwrap();
    for _ in 0..4 {
        rig.pass(ms(random.u64(..1 << 11) >> random.u8(..11)));
        let alarm = alarms.try_send_tracked(Record::new("fire")).expect("a topic that holds nothing has room");
        assert!(matches!(rig.simulation.run_for(secs(60), alarm), Some(Ok(_))));
    }
}

#[test]
fn routing_the_backlog_of_a_refused_topic_leaves_room_for_another() {
    let failed = (0..60).filter(|&seed| std::panic::catch_unwind(|| refuse_as_the_pool_fills(seed)).is_err());
    assert_eq!(Vec::from_iter(failed), [0; 0], "these seeds fail");
}

#[test]
fn a_memory_for_one_topic_keeps_its_whole_pool() {
    let rig = Rig::sized(cluster(1, 1), defaults(), Memory::<64, 8, 1>::CAPACITY);
    rig.simulation.go_offline();
    rig.fill(20);
    let usage = rig.producer.pool_usage();
    assert_eq!(usage.used, usage.capacity);
}

#[test]
fn freeing_a_receipt_wakes_a_sender_that_waits_for_one() {
    for is_awaited in [false, true] {
        let rig = Rig::sized(cluster(1, 1), defaults(), Capacity { waits: 2, ..DEVICE });
        let held = rig.topic.try_send_tracked(Record::new("held")).unwrap();
        rig.flush().unwrap();
        rig.simulation.block_on(rig.producer.suspend(ms(0)));
        drop(rig.topic.try_send_tracked(Record::new("abandoned")).unwrap());
        let (topic, accepted) = (rig.topic.clone(), Rc::new(Cell::new(false)));
        let flag = Rc::clone(&accepted);
        rig.simulation.spawn(async move { flag.set(topic.send_tracked(Record::new("waiting")).await.is_ok()) });
        rig.pass(secs(1));
        assert!(!accepted.get());
        if is_awaited {
            rig.simulation.block_on(held).unwrap();
        } else {
            drop(held);
        }
        rig.pass(secs(1));
        assert!(accepted.get(), "awaited: {is_awaited}");
    }
}

#[test]
fn suspend_and_close_do_not_spin_when_every_wait_is_taken() {
    for closes in [false, true] {
        let rig = Rig::sized(cluster(1, 1), defaults(), Capacity { waits: 1, ..DEVICE });
        rig.cluster.inject(Fault::hang());
        rig.send("unanswered");
        let producer = rig.producer.clone();
        rig.simulation.spawn(async move { _ = producer.flush(HOUR).await });
        rig.pass(secs(1));
        // The simulation panics at a task that keeps waking itself.
        if closes {
            rig.simulation.block_on(rig.producer.close(secs(5))).unwrap_err();
        } else {
            rig.simulation.block_on(rig.producer.suspend(secs(5)));
        }
        assert_eq!((rig.simulation.elapsed(), rig.simulation.stats().open_sockets), (secs(6), 0));
    }
}
