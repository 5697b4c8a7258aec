//! Any link carries messages, and room in the pool is given out in order.

use batchling_testkit::amqp::Confirms;

use super::*;

/// Heartbeats on or off, with a stream that takes turns or not.
const KINDS: [(u32, bool); 3] = [(30, false), (0, false), (30, true)];

/// A publisher with a host's buffers, behind an uplink with a send buffer as large as Linux allows.
fn behind_uplink(bytes_per_second: u64, (heartbeat, takes_turns): (u32, bool)) -> Rig {
    let rig = Rig::build(0, Capacity::host(2 << 20), takes_turns, |config| config.heartbeat(heartbeat * SECOND));
    rig.simulation.set_uplink(bytes_per_second);
    rig.simulation.set_send_buffer(4 << 20);
    rig.simulation.set_latency(Duration::from_millis(300));
    rig
}

/// Fills the pool, and gives the number of messages.
fn fill(rig: &Rig, len: usize) -> usize {
    let body = vec![b'x'; len];
    (0..).take_while(|_| rig.publisher.try_publish("", QUEUE, Message::new(&body)).is_ok()).count()
}

#[test]
fn a_full_pool_is_confirmed_at_the_speed_of_the_link() {
    for kind in KINDS {
        for (speed, len) in [(2000, 2000), (20_000, 2000), (2000, 900_000), (20_000, 900_000)] {
            let rig = behind_uplink(speed, kind);
            let count = fill(&rig, len);
            assert_eq!(rig.simulation.block_on(rig.publisher.flush(60 * MINUTE)), Ok(()), "{speed} {len} {kind:?}");
            assert_eq!(rig.settle(), vec![CONFIRMED; count], "{speed} {len} {kind:?}");
            let used = (count * len) as f64 / (speed as f64 * rig.simulation.elapsed().as_secs_f64());
            assert!(used > 0.85, "{speed} {len} {kind:?}: bodies took {used} of the link");
        }
    }
}

#[test]
fn a_slow_link_that_is_cut_every_minute_repeats_little() {
    let rig = behind_uplink(2000, KINDS[0]);
    let count = fill(&rig, 2000);
    for _ in 0..30 {
        rig.simulation.advance(MINUTE);
        rig.simulation.cut_connections();
    }
    assert_eq!(rig.outcomes.lock().unwrap().len(), count);
    assert!(rig.bodies().len() < count * 5 / 4, "{} copies of {count}", rig.bodies().len());
}

#[test]
fn slow_confirms_do_not_pass_for_a_slow_link() {
    let rig = Rig::build(0, Capacity::host(4 << 20), false, |config| config).warm();
    rig.broker.set_confirms(Confirms::Together, 3 * SECOND);
    fill(&rig, 2000);
    assert_eq!(rig.simulation.block_on(rig.publisher.flush(MINUTE)), Ok(()));
}

#[test]
fn a_commit_may_wait_behind_its_own_messages() {
    for kind in KINDS {
        let (rig, body) = (behind_uplink(2000, kind), "x".repeat(100_000));
        let transaction = rig.simulation.block_on(rig.publisher.begin()).unwrap();
        (0..5).for_each(|_| rig.simulation.block_on(transaction.publish("", QUEUE, Message::new(&body))).unwrap());
        assert_eq!(rig.commit(transaction), Ok(()), "{kind:?}");
    }
}

#[test]
fn writes_that_only_reach_the_send_buffer_are_not_progress() {
    let rig = Rig::with(|config| config.heartbeat(Duration::ZERO)).warm();
    rig.simulation.half_open_connections();
    for _ in 0..9 {
        rig.publish("a");
        rig.simulation.advance(10 * SECOND);
    }
    assert_eq!(rig.bodies().len(), 9);
}

#[test]
fn waiting_publishes_are_served_in_order_whatever_their_size() {
    let rig = Rig::build(0, Capacity { buffer: 512, ..Capacity::host(16 * 1024) }, false, |config| config);
    rig.simulation.set_uplink(20_000);
    rig.simulation.go_offline();
    let filling = fill(&rig, 100);
    for tag in 1..=30 {
        let (publisher, body) = (rig.publisher.clone(), vec![0; if tag % 3 == 1 { 10_000 } else { 10 }]);
        rig.simulation.spawn(async move { publisher.publish("", QUEUE, Message::new(&body).tag(tag)).await.unwrap() });
        rig.simulation.advance(Duration::from_millis(1));
    }
    rig.simulation.go_online();
    rig.simulation.advance(MINUTE);
    let tags = Vec::from_iter(rig.outcomes.lock().unwrap().iter().skip(filling).map(|(tag, _)| *tag));
    assert_eq!(tags, Vec::from_iter(1..=30));
}
