use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::task::{Context, Wake, Waker};

use batchling::consumer::{Flaw, Replies, Reply, ReplyHeaders, Requester, RequesterMemory, Responder, Retries};
use batchling::{Acks, Cause, ErrorCode, Header, Record};
use batchling_testkit::{Fault, Foreign, ResponseError};

use crate::*;

const ID: &str = "kafka_correlationId";

fn cluster() -> Cluster {
    Cluster::new(2).with_topic("asks", 2).with_topic("replies", 2)
}

/// Starts a service that answers each request at once, in capitals.
fn serve(simulation: &Simulation, headers: ReplyHeaders) {
    let producer = simulation.producer(config());
    let mut requests = simulation.consumer(&producer, Subscription::new("asks"));
    simulation.spawn(async move {
        let responder = Responder::new(&producer).headers(headers);
        while let Some(request) = requests.next().await.unwrap() {
            responder.reply(request, Record::new(&text(request).to_uppercase())).await.unwrap();
        }
    });
}

fn on_host(simulation: &Simulation, replies: Replies) -> Requester {
    simulation.requester(&simulation.producer(config()).topic("asks").unwrap(), replies)
}

fn on_device(simulation: &Simulation, replies: Replies) -> Requester {
    let asks = simulation.producer_with(config(), DEVICE).topic("asks").unwrap();
    Requester::new(&asks, replies, leak(RequesterMemory::<64, 2, 256>::new())).unwrap()
}

fn ask(simulation: &Simulation, requester: &Requester, value: &str) -> Result<String, Error> {
    simulation.block_on(requester.request(Record::new(value), None)).map(value_of)
}

fn value_of(reply: Reply) -> String {
    text(reply.record())
}

/// The correlation ids of the requests so far, by partition and offset.
fn ids(cluster: &Cluster) -> Vec<Vec<u8>> {
    cluster.records("asks").into_iter().map(|record| record.headers[0].1.clone().unwrap()).collect()
}

#[test]
fn a_request_carries_springs_headers_and_its_reply_the_id_and_the_key() {
    let cluster = cluster();
    let simulation = Simulation::new(&cluster);
    serve(&simulation, ReplyHeaders::default());
    let requester = on_device(&simulation, Replies::on("replies").partition(1));
    let reply = simulation.block_on(requester.request(Record::new("hi").key("k"), None)).unwrap();
    let id = ids(&cluster).remove(0);
    assert_eq!((reply.value(), reply.record().key(), id.len()), (Some(&b"HI"[..]), Some(&b"k"[..]), 16));
    assert_eq!((reply.record().partition(), Vec::from_iter(reply.record().headers())), (1, vec![Header::new(ID, &id)]));
    let expected = [(ID, id), ("kafka_replyTopic", b"replies".into()), ("kafka_replyPartition", vec![0, 0, 0, 1])];
    assert_eq!(cluster.records("asks")[0].headers, expected.map(|(name, value)| (name.into(), Some(value))));
}

#[derive(Default)]
struct WakeCount(AtomicUsize);

impl Wake for WakeCount {
    fn wake(self: Arc<Self>) {
        self.0.fetch_add(1, Ordering::Relaxed);
    }
}

/// How often a task that waits for `future` is woken during `meanwhile` and the next 100 ms.
fn wakes(simulation: &Simulation, future: impl Future, meanwhile: impl FnOnce()) -> usize {
    let count = Arc::new(WakeCount::default());
    let (mut future, waker) = (pin!(future), Waker::from(count.clone()));
    assert!(future.as_mut().poll(&mut Context::from_waker(&waker)).is_pending());
    meanwhile();
    simulation.advance(ms(100));
    count.0.load(Ordering::Relaxed)
}

#[test]
fn an_acknowledgement_does_not_wake_a_host_that_waits_for_the_reply_but_a_rejection_does() {
    let cluster = cluster();
    let simulation = Simulation::new(&cluster);
    let requester = on_host(&simulation, Replies::on("replies"));
    let send = || simulation.block_on(requester.send(Record::new("hi"), None)).unwrap();
    assert_eq!((wakes(&simulation, send(), || ()), cluster.records("asks").len()), (0, 1));
    cluster.inject(Fault::error(ResponseError::InvalidRecord).on(ApiKey::Produce));
    assert_eq!(wakes(&simulation, send(), || ()), 1);
}

#[test]
fn an_acknowledgement_does_not_wake_a_service_that_waits_for_the_next_request() {
    let cluster = cluster();
    let (simulation, producer) = start(&cluster);
    let replies = producer.topic("replies").unwrap();
    let reply = || replies.try_send(Record::new("HI").partition(0)).unwrap();
    let mut listener = simulation.listener(&producer, Subscription::new("asks"), Retries::default());
    let mut consumer = simulation.consumer(&producer, Subscription::new("asks"));
    reply();
    simulation.advance(ms(1000));
    assert_eq!(wakes(&simulation, consumer.next(), reply), 0);
    assert_eq!(wakes(&simulation, listener.run(async |_| Ok(())), reply), 0);
    assert_eq!(cluster.records("replies").len(), 3);
}

#[test]
fn a_thousand_requests_at_once_each_get_their_own_reply() {
    let simulation = Simulation::new(&cluster());
    serve(&simulation, ReplyHeaders::default());
    let (requester, values) = (on_host(&simulation, Replies::on("replies")), numbered("v", 1000));
    let send = |value: &String| simulation.block_on(requester.send(Record::new(value), None)).unwrap();
    for (pending, value) in Vec::from_iter(values.iter().map(send)).into_iter().zip(&values).rev() {
        assert_eq!(simulation.block_on(pending).map(value_of), Ok(value.to_uppercase()));
    }
    assert_eq!(requester.dropped_replies(), 0);
}

#[test]
fn the_first_request_is_held_until_its_reply_cannot_be_missed() {
    for make in [on_host, on_device] {
        let cluster = cluster();
        let simulation = Simulation::new(&cluster);
        serve(&simulation, ReplyHeaders::default());
        simulation.advance(ms(1000));
        cluster.inject(Fault::delay(ms(2000)).on(ApiKey::ListOffsets));
        let requester = make(&simulation, Replies::on("replies"));
        let (began, reply) = (simulation.now(), ask(&simulation, &requester, "first"));
        assert_eq!(reply, Ok("FIRST".into()));
        let first_write = cluster.requests().into_iter().find(|request| request.api == ApiKey::Produce).unwrap();
        assert!(first_write.at >= began + ms(2000));
    }
}

#[test]
fn each_request_times_out_at_its_own_time() {
    let simulation = Simulation::new(&cluster());
    let requester = on_host(&simulation, Replies::on("replies"));
    simulation.advance(ms(1000));
    let send = |timeout| simulation.block_on(requester.send(Record::new("x"), timeout)).unwrap();
    for (pending, at) in [Some(ms(100)), None, Some(ms(30_000))].map(send).into_iter().zip([1100, 6000, 31_000]) {
        assert_eq!(simulation.block_on(pending).err(), Some(Error::TimedOut(None)));
        assert_eq!(simulation.elapsed(), ms(at));
    }
}

#[test]
fn late_repeated_and_foreign_replies_are_counted_and_complete_nothing() {
    for make in [on_host, on_device] {
        let cluster = cluster();
        let simulation = Simulation::new(&cluster);
        let requester = make(&simulation, Replies::on("replies"));
        let request = Record::new("x").partition(0);
        assert!(matches!(simulation.block_on(requester.request(request, None)), Err(Error::TimedOut(_))));
        // It takes the place of the one that timed out.
        let newer = simulation.block_on(requester.send(request, None)).unwrap();
        simulation.advance(ms(500));
        let [old, new] = <[_; 2]>::try_from(ids(&cluster)).unwrap();
        for (value, id) in [("late", &old[..]), ("foreign", b"other"), ("right", &new), ("repeated", &new)] {
            cluster.append("replies", 0, Foreign::of([value]).header(ID, id));
        }
        cluster.append("replies", 0, Foreign::of(["no id"]));
        assert_eq!(simulation.block_on(newer).map(value_of), Ok("right".into()));
        _ = ask(&simulation, &requester, "reads on");
        assert_eq!(requester.dropped_replies(), 4);
    }
}

#[test]
fn a_send_that_fails_fails_its_request_at_once() {
    let cluster = cluster();
    cluster.inject(Fault::error(ResponseError::InvalidRecord));
    let simulation = Simulation::new(&cluster);
    let reply = ask(&simulation, &on_host(&simulation, Replies::on("replies")), "x");
    assert_eq!(reply, Err(Error::NotWritten(Cause::Broker(ErrorCode::INVALID_RECORD))));
    assert!(simulation.elapsed() < ms(100));
}

#[test]
fn a_request_to_a_refused_topic_fails_at_once_with_the_cause_and_its_record_is_kept() {
    let cluster = cluster();
    cluster.inject(Fault::error(ResponseError::TopicAuthorizationFailed).always());
    let simulation = Simulation::new(&cluster);
    let requester = on_host(&simulation, Replies::on("replies"));
    for (value, within) in [("first", ms(100)), ("second", ms(1000))] {
        let Err(Error::Kept(trouble)) = ask(&simulation, &requester, value) else { panic!("{value}") };
        let denied = Cause::Broker(ErrorCode::TOPIC_AUTHORIZATION_FAILED);
        assert_eq!((trouble.cause(), trouble.topic()), (denied, Some("asks")));
        assert!(simulation.elapsed() < within);
    }
    cluster.clear_faults();
    simulation.advance(MINUTE);
    assert_eq!(sorted(cluster.values("asks")), ["first", "second"]);
}

#[test]
fn replies_to_a_missing_topic_do_not_stall_the_service() {
    let cluster = cluster();
    let to = |topic| Foreign::of(numbered("ask", 50)).header("kafka_replyTopic", topic);
    cluster.append("asks", 0, to("nowhere"));
    cluster.append("asks", 0, to("replies"));
    let simulation = Simulation::new(&cluster);
    let producer = simulation.producer_with(config(), DEVICE);
    let mut requests =
        Consumer::new(&producer, Subscription::new("asks"), leak(ConsumerMemory::<512, 2>::new())).unwrap();
    let responder = Responder::new(&producer);
    let results = Vec::from_iter((0..100).map(|_| {
        let request = simulation.block_on(requests.next()).unwrap().unwrap();
        simulation
            .run_for(MINUTE, responder.reply(request, Record::new(&[b'x'; 100])))
            .expect("it does not wait for ever")
    }));
    let unknown = Err(Error::Unavailable(Cause::Broker(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION)));
    assert_eq!((results[0], results[49]), (Ok(()), unknown));
    simulation.advance(MINUTE);
    assert_eq!(cluster.values("replies").len(), 50);
}

#[test]
fn a_reply_address_that_does_not_exist_is_named_and_nothing_is_sent() {
    let cluster = cluster();
    let simulation = Simulation::new(&cluster);
    let reply = ask(&simulation, &on_device(&simulation, Replies::on("replies").partition(2)), "x");
    assert_eq!(reply, Err(Error::NoSuchPartition { partition: 2, count: 2 }));
    let Err(Error::TimedOut(Some(trouble))) = ask(&simulation, &on_host(&simulation, Replies::on("nowhere")), "x")
    else {
        panic!()
    };
    assert_eq!((trouble.cause(), ids(&cluster).len()), (Cause::Broker(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION), 0));
}

#[test]
fn ids_differ_across_devices_and_restarts_that_have_no_randomness() {
    let cluster = cluster();
    for _restart in 0..3 {
        // The same seed gives each the same entropy and the same clock.
        let simulation = Simulation::with_seed(&cluster, 0);
        let requester = on_device(&simulation, Replies::on("replies"));
        (0..2).for_each(|_| _ = ask(&simulation, &requester, "x"));
    }
    assert_eq!(std::collections::BTreeSet::from_iter(ids(&cluster)).len(), 6);

    let simulation = Simulation::new(&cluster);
    let asks = simulation.producer(config().acks(Acks::Leader)).topic("asks").unwrap();
    let made = Requester::new(&asks, Replies::on("replies"), leak(<RequesterMemory>::new()));
    assert!(matches!(made, Err(Error::Config(_))));
}

#[test]
fn names_and_ids_can_be_changed_and_the_callers_headers_are_kept() {
    let cluster = cluster();
    let simulation = Simulation::new(&cluster);
    let names = ReplyHeaders { correlation_id: "id", reply_topic: "to", reply_partition: "on" };
    serve(&simulation, names);
    let id = String::from("id");
    let replies = Replies::on("replies").headers(ReplyHeaders { correlation_id: id.as_str(), ..names });
    let replies = replies.from_any_partition().correlation_ids(|id| {
        id[..4].copy_from_slice(b"made");
        4
    });
    let requester = on_host(&simulation, replies);
    assert_eq!((ask(&simulation, &requester, "a"), ids(&cluster)), (Ok("A".into()), vec![b"made".to_vec()]));

    let own = [Header::new("id", "mine"), Header::new("on", &[0, 0, 0, 1])];
    let send = || simulation.block_on(requester.send(Record::new("b").headers(&own), None));
    let pending = send().unwrap();
    assert!(matches!(send(), Err(Error::Config(_))), "two that are pending must not share an id");
    let reply = simulation.block_on(pending).unwrap();
    assert_eq!((reply.record().header("id"), reply.record().partition()), (Some(&b"mine"[..]), 1));
}

#[test]
fn a_device_is_silent_between_requests_and_skips_what_others_were_sent_meanwhile() {
    let cluster = cluster();
    let simulation = Simulation::new(&cluster);
    serve(&simulation, ReplyHeaders::default());
    let requester = on_device(&simulation, Replies::on("replies"));
    assert_eq!(ask(&simulation, &requester, "a"), Ok("A".into()));
    let fetches = || cluster.requests().iter().flat_map(|it| &it.fetches).filter(|it| it.0 == "replies").count();
    let before = fetches();
    cluster.append("replies", 0, Foreign::of(numbered("for others", 1000)));
    simulation.advance(MINUTE);
    assert_eq!(fetches(), before);
    assert_eq!((ask(&simulation, &requester, "b"), requester.dropped_replies()), (Ok("B".into()), 0));
}

#[test]
fn a_devices_limits_are_errors_that_leave_it_working() {
    let simulation = Simulation::new(&cluster());
    serve(&simulation, ReplyHeaders::default());
    let requester = on_device(&simulation, Replies::on("replies"));
    for (len, flaw) in [(100, Flaw::ReplyTooLarge(141)), (300, Flaw::TooLarge(435))] {
        let Err(Error::Unreadable(unreadable)) = ask(&simulation, &requester, &"x".repeat(len)) else {
            panic!("{len}")
        };
        assert_eq!(unreadable.flaw(), flaw);
    }
    let held = simulation.block_on(requester.request(Record::new("a"), None)).unwrap();
    let abandoned = simulation.block_on(requester.send(Record::new("b"), None)).unwrap();
    assert_eq!(ask(&simulation, &requester, "c"), Err(Error::TooManyRequests));
    drop(abandoned);
    assert_eq!((ask(&simulation, &requester, "d"), value_of(held)), (Ok("D".into()), "A".into()));
}

#[test]
fn closing_the_producer_ends_pending_requests() {
    let simulation = Simulation::new(&cluster());
    let requester = on_host(&simulation, Replies::on("replies"));
    let pending = simulation.block_on(requester.send(Record::new("x"), Duration::MAX)).unwrap();
    simulation.block_on(requester.topic().producer().close(MINUTE)).unwrap();
    assert_eq!(simulation.block_on(pending).err(), Some(Error::Closed));
    assert_eq!(ask(&simulation, &requester, "x"), Err(Error::Closed));
}

#[test]
fn a_record_with_no_valid_reply_address_is_refused_at_once() {
    let cluster = cluster();
    let to = || Foreign::of(["x"]).header("kafka_replyTopic", "replies");
    for batch in [Foreign::of(["x"]), to().header("kafka_replyPartition", "1")] {
        cluster.append("asks", 0, batch);
    }
    let (simulation, producer) = start(&cluster);
    let mut requests = simulation.consumer(&producer, Subscription::new("asks"));
    for _ in 0..2 {
        let request = simulation.block_on(requests.next()).unwrap().unwrap();
        assert_eq!(
            simulation.block_on(Responder::new(&producer).reply(request, Record::null())),
            Err(Error::NotARequest)
        );
    }
}

#[test]
fn a_broker_that_creates_topics_creates_the_reply_topic() {
    for make in [on_host, on_device] {
        let cluster = Cluster::new(1);
        cluster.auto_create_topics(1);
        let simulation = Simulation::new(&cluster);
        serve(&simulation, ReplyHeaders::default());
        assert_eq!(ask(&simulation, &make(&simulation, Replies::on("replies")), "a"), Ok("A".into()));
    }
}

#[test]
fn a_reply_partition_that_loses_its_leader_is_named_and_then_followed() {
    let cluster = cluster();
    let simulation = Simulation::new(&cluster);
    serve(&simulation, ReplyHeaders::default());
    let requester = on_device(&simulation, Replies::on("replies"));
    assert_eq!(ask(&simulation, &requester, "a"), Ok("A".into()));
    cluster.set_leader("replies", 0, None);
    let asked = requests(&cluster, ApiKey::Metadata);
    let Err(Error::TimedOut(Some(trouble))) = ask(&simulation, &requester, "b") else { panic!() };
    assert_eq!(trouble.cause(), Cause::Broker(ErrorCode::LEADER_NOT_AVAILABLE));
    assert!(requests(&cluster, ApiKey::Metadata) - asked < 30, "it pauses between its attempts");
    cluster.set_leader("replies", 0, 2);
    cluster.move_broker(2, "elsewhere.test:9092");
    assert_eq!(ask(&simulation, &requester, "c"), Ok("C".into()));
}
