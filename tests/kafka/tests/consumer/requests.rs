use batchling_kafka::shared;
use batchling_std::consumer::{Listener, Replies, Requester, Responder, Subscription};

use crate::*;

#[test]
fn springs_listener_answers_a_thousand_of_our_requests_at_once() {
    let kafka = shared();
    let (requests, replies) = (kafka.new_topic(3, &[]), kafka.new_topic(3, &[]));
    let producer = Producer::connect(kafka.bootstrap()).unwrap();
    let replies = Replies::on(replies).partition(2).timeout(PATIENCE);
    let requester = Requester::new(&producer.topic(&requests).unwrap(), replies).unwrap();
    let values = numbered("request", 1000);
    let pending = Vec::from_iter(values.iter().map(|value| requester.send(Record::new(value), None).unwrap()));
    // Only now, so that all of them are pending at once.
    let _service = Program::java("Service", &kafka, &[&requests]);
    for (pending, value) in pending.into_iter().zip(&values) {
        let reply = pending.wait().unwrap();
        assert_eq!((text(reply.record()), reply.record().partition()), (value.to_uppercase(), 2));
    }
    assert_eq!(requester.dropped_replies(), 0);
}

#[test]
fn our_responder_answers_a_thousand_of_springs_requests_at_once() {
    let kafka = shared();
    let (requests, replies) = (kafka.new_topic(3, &[]), kafka.new_topic(3, &[]));
    let spring = Program::java("Ask", &kafka, &[&requests, &replies, "1000"]);
    kafka.wait_for_records(&requests, 1000);
    let mut listener = Listener::connect(kafka.bootstrap(), Subscription::new(&requests).stop_at_end()).unwrap();
    let responder = Responder::new(listener.producer());
    listener.run(|request| Ok(responder.reply(request, Record::new(&text(request).to_uppercase()))?)).unwrap();
    assert_eq!(spring.finish(), Vec::from_iter((0..1000).map(|number| format!("{number} k{number} REQUEST {number}"))));
    assert_eq!(kafka.end_offsets(&replies), [0, 1000, 0]);
}
