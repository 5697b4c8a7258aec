//! `batchling publish`, on the test kit's RabbitMQ.

use batchling_std::amqp::{Declaration, Publisher};
use batchling_testkit::Listener;
use batchling_testkit::amqp::{AMQPValue, Broker};

use crate::harness::{Call, as_people_save, batchling, wait_until};

struct Site {
    broker: Broker,
    listener: Listener,
}

impl Site {
    fn new() -> Self {
        let broker = Broker::new().with_queue("q");
        Self { listener: broker.listen().unwrap(), broker }
    }

    fn publish(&self, flags: &str) -> Call {
        batchling(&format!("publish --url amqp://{} {flags}", self.listener.bootstrap()))
    }
}

#[test]
fn input_as_people_save_it_gives_the_clean_messages() {
    for (index, (name, bytes)) in as_people_save("café\nthé\n").into_iter().enumerate() {
        let site = Site::new();
        site.publish(["-r q", "-r q --tx"][index % 2]).input(bytes).run().succeeds();
        assert_eq!(site.broker.bodies("q"), ["café", "thé"], "{name}");
        assert_eq!(site.broker.seen().clean_closes, 1);
    }
}

#[test]
fn flags_become_properties() {
    let site = Site::new();
    site.broker.bind("q", "e", "a.*");
    site.publish("-e e -r a.b").input(b"text\n\xff\n").run().succeeds();
    site.publish("-r q -H unit=a=b --content-type application/json --expiration 1.5").input("{}").run().succeeds();
    let messages = site.broker.messages("q");
    let kinds = Vec::from_iter(messages.iter().map(|message| message.content_type.as_deref().unwrap()));
    assert_eq!(kinds, ["text/plain", "application/octet-stream", "application/json"]);
    assert_eq!(messages[2].expiration.as_deref(), Some("1500"));
    assert_eq!(messages[2].headers.as_ref().unwrap().inner()["unit"], AMQPValue::LongString("a=b".into()));
}

#[test]
fn a_wrong_url_or_password_is_named_but_never_shown() {
    let site = Site::new();
    let with_url = |url: String| batchling("publish -r q --url").arg(url).input("x").run().never_saying("hush");
    with_url(format!("amqp://guest:hush@{}", site.listener.bootstrap()))
        .exits(1)
        .saying("check the user and the password");
    with_url("rabbit://guest:hush@127.0.0.1".into()).exits(2).saying("amqp://");
}

#[test]
fn a_line_that_the_broker_finds_too_large_is_named_and_the_rest_go() {
    let site = Site::new();
    site.broker.set_max_message_size(1000);
    let input = format!("a\n{}\n{}\nz\n", "b".repeat(600), "c".repeat(2000));
    site.publish("-r q")
        .input(input)
        .run()
        .exits(1)
        .saying("line 3: too large")
        .saying("3 records delivered, 1 undelivered");
}

#[test]
fn a_blocked_broker_times_out_with_the_cause() {
    let site = Site::new();
    site.broker.set_alarm(true);
    site.publish("-r q --timeout 2").input("a\nb\n").run().exits(1).saying("timed out").saying("2 undelivered");
    site.publish("-r q --timeout 2 --tx").input("a\nb\n").run().exits(1).saying("0 records delivered, 2 undelivered");
}

#[test]
fn a_late_exchange_is_reported_at_once_and_loses_nothing() {
    let site = Site::new();
    let running = site.publish("-e late -r a").input("a\nb\n").start();
    wait_until("several attempts", || site.broker.seen().publishes >= 4);
    site.broker.bind("q", "late", "#");
    running.finish().exits(0).saying("still trying: topic late: there is no such exchange");
    assert_eq!(site.broker.bodies("q"), ["a", "b"]);
}

#[test]
fn a_refusal_that_lasts_ends_at_the_timeout() {
    let site = Site::new();
    site.broker.set_queue_limit("q", 1);
    let ended = site.publish("-r q --timeout 1").input("a\nb\n").run().exits(1);
    ended.saying("timed out").saying("1 record delivered, 1 undelivered").saying("a queue rejected the message");
}

#[test]
fn a_delayed_message_exchange_has_a_way_out() {
    let site = Site::new();
    let publisher = Publisher::connect(format!("amqp://{}", site.listener.bootstrap())).unwrap();
    publisher.declare(Declaration::exchange("later", "x-delayed-message")).unwrap();
    site.broker.bind("q", "later", "a");
    site.publish("-e later -r a --no-mandatory").input("a").run().succeeds();
    assert_eq!(site.broker.bodies("q"), ["a"]);
    for flags in ["-e later -r a", "-e later -r a --tx"] {
        site.publish(flags).input("b").run().exits(1).saying("turn mandatory off with --no-mandatory");
    }
}

#[test]
fn a_transaction_waits_for_the_end_of_its_input() {
    let site = Site::new();
    let running = site.publish("-r q --tx").input("a\nb\n").start();
    wait_until("the messages", || site.broker.seen().publishes == 2);
    assert_eq!(site.broker.bodies("q"), [""; 0]);
    running.finish().succeeds();
    assert_eq!(site.broker.bodies("q"), ["a", "b"]);
}

#[test]
fn a_transaction_with_a_refused_line_publishes_nothing() {
    let site = Site::new();
    let input = format!("a\n{}\nb\n", "x".repeat((16 << 20) + 1));
    site.publish("-r q --tx").input(input).run().exits(1).saying("line 2: too large").saying("rolled back");
    assert_eq!(site.broker.bodies("q"), [""; 0]);
}

#[test]
#[ignore = "slow; `tests/run spool-files` runs it"]
fn a_spool_keeps_what_the_broker_does_not_take() {
    let (site, folder) = (Site::new(), tempfile::tempdir().unwrap());
    let spool = folder.path().join("s");
    let publish = |flags| site.publish(&format!("-r q --spool-size 256k {flags} --spool")).arg(&spool);
    site.broker.set_password("guest", "another");
    publish("--no-wait").input("a\nb\n").run().succeeds();
    publish("").input("c\n").run().exits(1).saying("could not log in").saying("3 records left in the spool");
    let report = batchling("spool").arg(&spool).run().succeeds().stdout;
    assert!(report.contains("protocol  amqp") && report.contains("3 records") && !report.contains("topic"), "{report}");

    site.broker.set_password("guest", "guest");
    let input = format!("d\n{}\ne\n", "x".repeat(20_000));
    publish("").input(input).run().exits(1).saying("line 2: too large").saying("5 records delivered");
    publish("").run().succeeds();
    assert_eq!(site.broker.bodies("q"), ["a", "b", "c", "d", "e"]);
    publish("--tx").run().exits(2).saying("cannot be used with");
}

#[test]
#[ignore = "slow; `tests/run spool-files` runs it"]
fn a_failure_in_the_backlog_neither_stops_the_input_nor_takes_a_line_number() {
    let (site, folder) = (Site::new(), tempfile::tempdir().unwrap());
    let publish = |flags| site.publish(&format!("--spool-size 256k {flags} --spool")).arg(folder.path().join("s"));
    site.broker.set_password("guest", "another");
    publish("-r nowhere --no-wait").input("a".repeat(600)).run().succeeds();
    site.broker.set_password("guest", "guest");
    site.broker.set_max_message_size(1000);
    let mut running = publish("-r q").input(format!("\n{}\n", "c".repeat(2000))).start();
    running.wait_to_say("line 2: too large");
    running.write("d\n");
    running.finish().exits(1).saying("1 record delivered, 2 undelivered");
    assert_eq!(site.broker.bodies("q"), ["d"]);
}

#[test]
fn a_spool_serves_one_protocol() {
    let (site, kafka) = (Site::new(), crate::harness::Site::new());
    let path = |name| kafka.folder.path().join(name);
    let publish = |name| site.publish("-r q --spool-size 256k --spool").arg(path(name)).input("a\n").run();
    let produce = |name| kafka.produce("--spool-size 256k --spool").arg(path(name)).input("a\n").run();
    publish("amqp").succeeds();
    produce("kafka").succeeds();
    let contents = || ["amqp", "kafka"].map(|name| std::fs::read(path(name)).unwrap());
    let before = contents();
    produce("amqp").exits(2).saying("amqp: the spool is for the other protocol");
    publish("kafka").exits(2).saying("kafka: the spool is for the other protocol");
    assert!(contents() == before);
}

#[cfg(unix)]
#[test]
fn an_interrupted_transaction_publishes_nothing() {
    use nix::sys::signal::{Signal, kill};

    let site = Site::new();
    let running = site.publish("-r q --tx").input("a\nb\n").start();
    wait_until("the messages", || site.broker.seen().publishes == 2);
    kill(nix::unistd::Pid::from_raw(running.child.id() as i32), Signal::SIGINT).unwrap();
    running.wait().exits(130).saying("0 records delivered, 2 undelivered");
    assert_eq!(site.broker.bodies("q"), [""; 0]);
}
