//! The std adapter's wrappers, on loopback.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::thread;

use batchling_std::consumer::{Consumer, HandlerError, Listener, Replies, Requester, Responder, Subscription};
use batchling_std::{Compression, Producer, Record};
use batchling_testkit::{Cluster, Foreign};

use crate::{MINUTE, numbered, text};

fn is_send<T: Send>(future: T) -> T {
    future
}

#[test]
fn what_each_codec_has_packed_is_read_back() {
    let cluster = Cluster::new(1).with_topic("t", 1);
    let ports = cluster.listen().unwrap();
    let (codecs, values) =
        ([Compression::Gzip, Compression::Snappy, Compression::Lz4, Compression::Zstd], numbered("v", 500));
    for codec in codecs {
        let producer =
            Producer::builder(batchling::Config::new(ports.bootstrap())).compression(codec).connect().unwrap();
        let topic = producer.topic("t").unwrap();
        values.iter().for_each(|value| topic.send(Record::new(value)).unwrap());
    }
    let mut consumer = Consumer::connect(ports.bootstrap(), Subscription::new("t").stop_at_end()).unwrap();
    let read = Vec::from_iter(std::iter::from_fn(|| consumer.next().unwrap().map(text)));
    assert_eq!(read, [&values[..]; 4].concat());
}

#[test]
fn records_can_be_awaited_on_any_executor() {
    let cluster = Cluster::new(1).with_topic("t", 1);
    cluster.append("t", 0, Foreign::of(["one", "two"]));
    let ports = cluster.listen().unwrap();
    let mut consumer = Consumer::connect(ports.bootstrap(), Subscription::new("t").stop_at_end()).unwrap();
    let next = || futures_lite::future::block_on(is_send(consumer.next_async())).unwrap().map(text);
    assert_eq!(Vec::from_iter(std::iter::from_fn(next)), ["one", "two"]);
}

#[test]
fn a_handler_that_panics_leaves_its_record_uncommitted() {
    let cluster = Cluster::new(1).with_topic("t", 1);
    cluster.append("t", 0, Foreign::of(["fine", "boom", "later"]));
    let ports = cluster.listen().unwrap();
    let mut listener = Listener::connect(ports.bootstrap(), Subscription::new("t").group("g")).unwrap();
    let run = || listener.run(|record| if record.offset() == 0 { Ok(()) } else { panic!("as expected") });
    assert!(catch_unwind(AssertUnwindSafe(run)).is_err());
    listener.close(MINUTE).unwrap();
    assert_eq!((cluster.committed("g", "t", 0), cluster.members("g").len()), (Some(1), 0));
}

#[test]
fn requests_from_threads_and_futures_are_answered_by_an_async_listener() {
    let ports = Cluster::new(2).with_topic("asks", 2).with_topic("replies", 1).listen().unwrap();
    let mut listener = Listener::connect(ports.bootstrap(), Subscription::new("asks")).unwrap();
    let (stopper, responder) = (listener.stopper(), Responder::new(listener.producer()));
    let service = is_send(async move {
        let answer = async move |request: batchling_std::consumer::Received<'_>| {
            responder.reply_async(request, Record::new(&text(request).repeat(2))).await.map_err(HandlerError::from)
        };
        listener.run_async(answer).await
    });
    let producer = Producer::connect(ports.bootstrap()).unwrap();
    let requester = &Requester::new(&producer.topic("asks").unwrap(), Replies::on("replies").timeout(MINUTE)).unwrap();
    thread::scope(|scope| {
        let service = scope.spawn(|| futures_lite::future::block_on(service));
        let asks = ["a", "b", "c"].map(|value| scope.spawn(move || requester.request(Record::new(value), None)));
        let awaited = futures_lite::future::block_on(is_send(requester.request_async(Record::new("d"), None)));
        let replies = Vec::from_iter(asks.into_iter().map(|ask| ask.join().unwrap()).chain([awaited]));
        stopper.stop();
        assert_eq!(
            Vec::from_iter(replies.iter().map(|it| text(it.as_ref().unwrap().record()))),
            ["aa", "bb", "cc", "dd"]
        );
        assert_eq!(service.join().unwrap(), Ok(()));
    });
}
