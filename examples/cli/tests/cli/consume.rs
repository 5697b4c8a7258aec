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
    site.batchling("consume -b BROKERS -t t -o -1").run().exits(2).saying("beginning, end or an offset");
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
