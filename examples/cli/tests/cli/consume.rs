use std::thread;

use batchling_std::Record;
use batchling_std::consumer::{Listener, Responder, Subscription};
use batchling_testkit::{Cluster, Fault, Foreign, ResponseError};

use crate::harness::{Site, batchling};

fn site() -> Site {
    let site = Site::new();
    site.cluster.append("t", 0, Foreign::of(["a", "b"]).key("k"));
    site.cluster.append("t", 0, Foreign::of(["c"]));
    site
}

fn consume(site: &Site, flags: &str) -> String {
    site.batchling(&format!("consume -b BROKERS -t t --timeout 120 {flags}")).run().succeeds().stdout
}

#[test]
fn flags_say_where_to_start_when_to_stop_and_what_to_print() {
    let site = site();
    for (flags, printed) in [
        ("-e", "a\nb\nc\n"),
        ("-o beginning -c 2", "a\nb\n"),
        ("-o 1 -e -p 0", "b\nc\n"),
        ("-o end -e", ""),
        ("-o -2 -e", "b\nc\n"),
        ("-o -9 -e -p 0", "a\nb\nc\n"),
        ("-o -1 -e -G tail", "c\n"),
        ("-e -Z -K= -D ; -u -q", "k=a;k=b;NULL=c;"),
        (r"-e -f %t[%p]@%o:%K:%k:%S:%s%%\x21", "t[0]@0:1:k:1:a%!t[0]@1:1:k:1:b%!t[0]@2:-1::1:c%!"),
        ("-e -X auto.offset.reset=latest", ""),
        ("-c 0", ""),
        (r"-e -K \t", "k\ta\nk\tb\n\tc\n"),
    ] {
        assert_eq!(consume(&site, flags), printed, "{flags}");
    }
}

#[test]
fn a_group_carries_on_after_the_last_record_that_was_printed() {
    let site = site();
    assert_eq!(consume(&site, "-G g -c 1 -X enable.auto.commit=false"), "a\n");
    assert_eq!(consume(&site, "-G g -c 2"), "a\nb\n");
    assert_eq!(consume(&site, "-G g -e"), "c\n");
    assert_eq!((site.cluster.committed("g", "t", 0), site.cluster.members("g").len()), (Some(3), 0));
}

#[test]
fn a_stored_offset_is_read_and_moved_without_joining() {
    let site = site();
    assert_eq!(consume(&site, "-o stored -X group.id=g -c 2"), "a\nb\n");
    assert_eq!(consume(&site, "-o stored -X group.id=g -e"), "c\n");
    assert_eq!((site.cluster.committed("g", "t", 0), site.cluster.rebalances("g")), (Some(3), 0));
    site.batchling("consume -b BROKERS -t t -o stored").run().exits(2).saying("group.id");
}

#[test]
fn a_stop_time_ends_each_partition_at_its_first_record_from_then_on() {
    let site = Site::of(Cluster::new(1).with_topic("t", 2));
    let lines = [(0, 10), (0, 20), (0, 30), (0, 15), (1, 21), (1, 40)]
        .map(|(partition, time)| format!(r#"{{"partition":{partition},"timestamp":{time},"value":"{time}"}}"#));
    site.produce("--jsonl --keep-partitions").input(lines.join("\n")).run().succeeds();
    for (flags, expected) in [("-o e@30", "10 20 21"), ("-o s@20 -o e@21", "20"), ("-o e@35 -e", "10 15 20 21 30")] {
        let mut values = Vec::from_iter(consume(&site, flags).lines().map(String::from));
        values.sort();
        assert_eq!(values.join(" "), expected, "{flags}");
    }
    site.batchling("consume -b BROKERS -G g t -o e@30").run().exits(2).saying("e@MS");
}

#[cfg(unix)]
#[test]
fn a_terminal_is_shown_control_characters() {
    use std::io::{BufRead, BufReader};
    let site = Site::new();
    site.cluster.append("t", 0, Foreign::of(["\x1b[2J\r\u{9b}\x7fé"]).key(b"\x9b").header("h", "\x07"));
    for (flags, shown) in [
        (r"-f %k,%h,%s\n", r"\x9b,h=\x07,\x1b[2J\x0d\x9b\x7fé"),
        ("-J", r#"["h","\u0007"],"key":"\x9b","payload":"\u001B[2J\r\u009B\u007Fé"}"#),
        ("--jsonl", r#""key":{"base64":"mw=="},"value":"\u001B[2J\r\u009B\u007Fé""#),
    ] {
        let terminal = nix::pty::openpty(None, None).unwrap();
        let mut call = site.batchling(&format!("consume -b BROKERS -t t -e --timeout 120 {flags}"));
        call.command.stdout(terminal.slave.try_clone().unwrap());
        call.run().succeeds();
        let line = BufReader::new(std::fs::File::from(terminal.master)).lines().next().unwrap().unwrap();
        assert!(line.contains(shown), "{line}");
    }
}

#[test]
fn a_group_id_in_the_properties_joins_nothing() {
    let site = site();
    site.write("service.properties", "group.id=g\n");
    assert_eq!(consume(&site, "-F service.properties -e"), "a\nb\nc\n");
    assert_eq!((site.cluster.committed("g", "t", 0), site.cluster.rebalances("g")), (None, 0));
}

#[test]
fn an_offset_that_is_given_wins_over_the_groups_and_a_reset_does_not() {
    let site = site();
    assert_eq!(consume(&site, "-G g -c 2"), "a\nb\n");
    assert_eq!(consume(&site, "-G g -c 1 -o beginning -X auto.offset.reset=latest"), "a\n");
    assert_eq!(consume(&site, "-G g -e -X auto.offset.reset=latest"), "b\nc\n");
}

#[test]
fn what_cannot_be_read_ends_the_command_with_its_cause() {
    let site = site();
    site.cluster.auto_create_topics(1);
    site.cluster.append("t", 0, Foreign::of(["d"]).corrupt());
    let ended = site.batchling("consume -b BROKERS -t t -e").run().exits(1).saying("offset 3").saying("CRC");
    assert_eq!(ended.stdout, "a\nb\nc\n");
    site.batchling("consume -b BROKERS -t misspelt --timeout 0.3").run().exits(1);
    site.batchling("consume -b BROKERS -t t -o last").run().exits(2).saying("beginning, end, stored");
    site.batchling("consume -b BROKERS -t t -X isolation.level=x").run().exits(2).saying("read_committed");
    assert!(!format!("{:?}", site.cluster).contains("misspelt"), "reading must not create a topic");
    batchling("consume -t t").run().exits(2).saying("no brokers");
}

#[test]
fn a_request_prints_its_reply_or_says_that_none_came() {
    let site = Site::of(Cluster::new(1).with_topic("t", 1).with_topic("ignored", 1).with_topic("r", 3));
    let mut service = Listener::connect(site.listener.bootstrap(), Subscription::new("t")).unwrap();
    let (stopper, responder) = (service.stopper(), Responder::new(service.producer()));
    let service = thread::spawn(move || {
        service.run(|request| Ok(responder.reply(request, Record::new(&request.value().unwrap().repeat(2)))?))
    });
    let answered = site.batchling("request -b BROKERS -t t --reply-topic r --timeout 120 ping").run().succeeds();
    assert_eq!((&*answered.stdout, &*answered.stderr), ("pingping\n", ""));
    stopper.stop();
    service.join().unwrap().unwrap();
    let unanswered = site.batchling("request -b BROKERS -t ignored --reply-topic r --timeout 0.2 ping").run();
    assert_eq!(unanswered.exits(1).saying("no reply on r: timed out").stdout, "");
}

#[test]
fn a_request_that_is_refused_names_its_topic_and_promises_no_retry() {
    let site = Site::of(Cluster::new(1).with_topic("t", 1).with_topic("r", 1));
    site.cluster.inject(Fault::error(ResponseError::TopicAuthorizationFailed).always());
    let ended = site.batchling("request -b BROKERS -t t --reply-topic r --timeout 600 ping").run().exits(1);
    ended.saying("refused: topic t").saying("TOPIC_AUTHORIZATION_FAILED").never_saying("tried again");
}
