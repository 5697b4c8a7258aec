//! The handshake, heartbeats, outages and the end.

use batchling::{Error, LinkState};
use batchling_testkit::amqp::Confirms;
use batchling_testkit::{Next, Refusal, Server, Session};

use super::*;

#[test]
fn small_buffers_still_agree_to_frames_that_every_version_accepts() {
    for offer in [4096, 8192, 131_072, 1 << 20] {
        let rig = Rig::build(0, Capacity { buffer: 2048, ..Capacity::host(64 * 1024) }, false, |config| config);
        rig.broker.set_frame_max(offer);
        let body = String::from_iter((0..20 * 1024).map(|at| char::from(b'a' + (at % 23) as u8)));
        rig.publish(&body);
        assert_eq!(rig.settle(), [CONFIRMED]);
        assert_eq!(rig.broker.seen().frame_max, offer.min(131_072));
        assert_eq!(rig.bodies(), [body]);
    }
}

#[test]
fn many_messages_leave_in_one_write() {
    let rig = Rig::build(0, Capacity::host(1 << 20), false, |config| config).warm();
    let before = rig.simulation.stats().writes;
    (0..500).for_each(|_| rig.publish("21.5"));
    assert_eq!(rig.settle(), [CONFIRMED; 500]);
    assert_eq!(rig.simulation.stats().writes - before, 1);
}

#[test]
fn a_wrong_password_or_virtual_host_shows_at_once() {
    let password: fn(Config) -> Config = |config| config.credentials("guest", "hush");
    for (configure, reason) in
        [(password, Reason::LoginRefused), (|config| config.virtual_host("other"), Reason::VirtualHostRefused)]
    {
        let rig = Rig::with(configure);
        rig.publish("a");
        rig.publish("b");
        let Err(Error::Kept(trouble)) = rig.simulation.block_on(rig.publisher.flush(MINUTE)) else { panic!() };
        assert_eq!((trouble.cause(), trouble.address()), (reason.into(), Some(("rabbit", 5672))));
        assert!(rig.simulation.elapsed() < SECOND);
        assert!(!format!("{:?}", configure(Config::new("rabbit"))).contains("hush"));
    }
}

#[test]
fn a_login_that_worked_before_is_an_outage_and_loses_nothing() {
    let rig = Rig::new().warm();
    rig.broker.set_password("guest", "changed");
    rig.broker.close_connections();
    rig.simulation.advance(SECOND);
    rig.publish("kept");
    rig.simulation.advance(MINUTE);
    assert_eq!(rig.publisher.trouble().unwrap().cause(), Reason::LoginRefused.into());
    rig.broker.set_password("guest", "guest");
    assert_eq!(rig.settle(), [CONFIRMED]);
}

#[test]
fn heartbeats_keep_an_idle_connection_on_either_kind_of_stream() {
    for takes_turns in [false, true] {
        let rig = Rig::build(0, Capacity::host(4096), takes_turns, |config| config).warm();
        rig.simulation.advance(60 * MINUTE);
        rig.publish("late");
        assert_eq!(rig.settle(), [CONFIRMED]);
        let seen = rig.broker.seen();
        assert_eq!(seen.connections, 1);
        assert!((235..=240).contains(&seen.heartbeats), "{seen:?}");
    }
}

#[test]
fn a_silent_connection_is_given_up_and_its_messages_go_again() {
    for (heartbeat, limit) in [(5, 10), (0, 60)] {
        let rig = Rig::with(|config| config.heartbeat(heartbeat * SECOND)).warm();
        rig.simulation.half_open_connections();
        rig.publish("a");
        assert_eq!(rig.settle(), [REPEATED]);
        assert_eq!(rig.simulation.elapsed().as_secs(), limit);
    }
}

#[test]
fn a_slow_confirm_from_a_live_broker_makes_no_repeat() {
    let rig = Rig::new();
    rig.broker.set_confirms(Confirms::Each, 5 * MINUTE);
    rig.publish("a");
    assert_eq!(rig.settle(), [CONFIRMED]);
}

#[test]
fn a_blocked_connection_waits_and_says_why() {
    let rig = Rig::new().warm();
    rig.broker.set_alarm(true);
    rig.publish("a");
    rig.simulation.advance(SECOND);
    let written = rig.simulation.stats().bytes_sent;
    rig.publish(&"b".repeat(10_000));
    let Err(Error::TimedOut(Some(trouble))) = rig.simulation.block_on(rig.publisher.flush(10 * MINUTE)) else {
        panic!()
    };
    assert_eq!(trouble.cause(), Reason::Blocked.into());
    assert!(rig.simulation.stats().bytes_sent - written < 1000, "more than heartbeats left");
    rig.broker.set_alarm(false);
    assert_eq!(rig.settle(), [CONFIRMED; 2]);
    assert_eq!((rig.broker.seen().connections, rig.publisher.trouble()), (1, None));
}

#[test]
fn a_blocked_connection_that_dies_in_silence_is_given_up_without_heartbeats() {
    let rig = Rig::with(|config| config.heartbeat(Duration::ZERO)).warm();
    rig.broker.set_alarm(true);
    rig.publish("a");
    rig.simulation.advance(SECOND);
    rig.simulation.half_open_connections();
    rig.broker.set_alarm(false);
    assert_eq!(rig.settle(), [REPEATED]);
}

#[test]
fn the_next_broker_of_the_list_is_tried() {
    let broker = Broker::new().with_queue(QUEUE);
    let simulation = Simulation::new(&broker);
    simulation.set_outage("a:5672", batchling_testkit::Outage::Unreachable);
    let publisher = simulation.publisher(Config::new("a,b"));
    publisher.try_publish("", QUEUE, Message::new("x")).unwrap();
    assert_eq!(simulation.block_on(publisher.flush(SECOND)), Ok(()));
}

#[test]
fn a_close_is_clean_and_leaves_no_timer() {
    let rig = Rig::new();
    rig.publish("a");
    rig.simulation.block_on(rig.publisher.close(MINUTE)).unwrap();
    assert_eq!((rig.broker.seen().clean_closes, rig.simulation.stats().pending_timers), (1, 0));
    assert_eq!(rig.publisher.try_publish("", QUEUE, Message::new("b")), Err(Error::Closed));
}

#[test]
fn a_close_hands_back_what_it_cut_short_from_a_full_pool() {
    let rig = Rig::build(0, Capacity { buffer: 512, ..Capacity::host(4096) }, false, |it| it.max_in_flight(2)).warm();
    rig.broker.set_confirms(Confirms::Each, MINUTE);
    let publish = |tag: &u64| rig.publisher.try_publish("", QUEUE, Message::new(&format!("body {tag}")).tag(*tag));
    let tags = Vec::from_iter((1..).take_while(|tag| publish(tag).is_ok()));
    let left = rig.simulation.block_on(rig.publisher.close(SECOND)).unwrap_err();
    assert_eq!((left.failures().unknown, left.failures().not_written), (2, tags.len() as u64 - 2));
    assert_eq!(Vec::from_iter(left.messages().map(|message| message.tag())), tags);
    for message in left.messages() {
        let expected = if message.tag() <= 2 { Outcome::Unknown } else { Outcome::Refused };
        assert_eq!(message.outcome(), expected(Cause::Closed));
        assert!(message.exchange() == *"" && message.routing_key() == *QUEUE);
        assert_eq!(message.body(), format!("body {}", message.tag()));
    }
}

#[test]
fn a_suspended_publisher_keeps_its_messages_and_sleeps() {
    let rig = Rig::new().warm();
    rig.simulation.block_on(rig.publisher.suspend(MINUTE));
    rig.publish("a");
    rig.simulation.advance(MINUTE);
    assert_eq!((rig.publisher.link_state(), rig.simulation.stats().pending_timers), (LinkState::Suspended, 0));
    assert_eq!((rig.broker.seen().clean_closes, rig.bodies().len()), (1, 0));
    rig.publisher.resume();
    assert_eq!(rig.settle(), [CONFIRMED]);
}

/// Answers the greeting with these bytes, and hangs up.
#[derive(Clone)]
struct Stranger(&'static [u8]);

impl Server for Stranger {
    fn accept(&self, _: &str) -> Result<Box<dyn Session>, Refusal> {
        Ok(Box::new(self.clone()))
    }
}

impl Session for Stranger {
    fn serve(&mut self, _: std::time::SystemTime, input: &mut Vec<u8>, output: &mut Vec<u8>) -> Next {
        if input.is_empty() {
            return Next::Input;
        }
        output.extend(self.0);
        Next::Close
    }
}

#[test]
fn a_wrong_port_is_named_for_what_it_is() {
    for (answer, cause) in [
        (&b"HTTP/1.1 400 Bad Request\r\n"[..], Reason::NotAmqp.into()),
        (b"AMQP\x03\x01\0\0", Reason::NotAmqp.into()),
        (b"\x15\x03\x03\0\x02\x02\x0a", Cause::ExpectsTls),
        (b"", Reason::NoGreeting.into()),
    ] {
        let simulation = Simulation::new(&Stranger(answer));
        let publisher = simulation.publisher(Config::new("rabbit:15672"));
        publisher.try_publish("", QUEUE, Message::new("x")).unwrap();
        let Err(Error::TimedOut(Some(trouble))) = simulation.block_on(publisher.flush(MINUTE)) else { panic!() };
        assert_eq!((trouble.cause(), trouble.address()), (cause, Some(("rabbit", 15672))));
    }
}
