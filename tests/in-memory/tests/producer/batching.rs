//! When records are sent, and how senders wait.

use crate::rig::*;
use batchling::{Acks, Cause, Config, Error, Record};
use batchling_testkit::{ApiKey, Fault};
use embassy_futures::select::{Either, select};

/// A producer that is connected and has its id.
fn warm(config: Config) -> Rig {
    let rig = Rig::new(cluster(1, 1), config);
    rig.deliver("first");
    rig
}

#[test]
fn records_linger_and_then_go_in_one_batch() {
    let rig = warm(defaults().linger(secs(10)));
    rig.send("a");
    rig.pass(ms(9_990));
    rig.send("b");
    assert_eq!(rig.values(), ["first"]);
    rig.pass(ms(20));
    assert_eq!(rig.values(), ["first", "a", "b"]);
    assert_eq!(rig.cluster.batches().len(), 2);
}

#[test]
fn a_full_batch_does_not_linger() {
    let rig = warm(defaults().linger(secs(10)).batch_size(1200));
    rig.send_all(&numbered(11, 100));
    rig.pass(ms(10));
    assert_eq!(rig.cluster.batches()[1].records, 10);
    assert!(rig.cluster.batches().iter().all(|batch| batch.bytes <= 1200));
}

#[test]
fn a_flush_does_not_linger() {
    let rig = warm(defaults().linger(secs(10)));
    rig.send("a");
    assert_eq!(rig.simulation.block_on(rig.producer.flush(ms(10))), Ok(()));
}

#[test]
fn a_pool_full_of_partial_batches_is_sent_at_once() {
    let rig = Rig::sized(cluster(1, 8), defaults().linger(secs(10)), DEVICE);
    rig.deliver("first");
    rig.fill(100);
    let before = rig.simulation.stats().bytes_sent;
    rig.pass(ms(0));
    assert!(rig.simulation.stats().bytes_sent > before);
}

#[test]
fn no_request_passes_the_size_limit() {
    let rig = Rig::new(cluster(1, 8), defaults().max_request_size(1000));
    rig.send_all(&numbered(200, 100));
    rig.flush().unwrap();
    for request in rig.cluster.requests() {
        assert!(request.batches.iter().map(|batch| batch.bytes).sum::<usize>() <= 1000, "{request:?}");
    }
}

#[test]
fn a_send_waits_for_room_and_not_for_the_broker() {
    let rig = Rig::sized(cluster(1, 1), defaults(), DEVICE);
    rig.simulation.go_offline();
    assert_eq!(rig.simulation.run_for(ms(0), rig.topic.send(Record::new("first"))), Some(Ok(())));
    let filling = rig.fill(100);
    let (topic, last) = (rig.topic.clone(), "x".repeat(200));
    rig.simulation.spawn(async move { topic.send(Record::new(&"x".repeat(200))).await.unwrap() });
    rig.pass(secs(60));
    rig.simulation.go_online();
    rig.pass(secs(5));
    assert_eq!(rig.values(), [vec!["first".into()], filling, vec![last]].concat());
}

#[test]
fn every_wait_ends_at_its_limit_and_names_the_cause() {
    let rig = Rig::sized(cluster(1, 1), defaults().send_timeout(secs(3)), DEVICE);
    rig.simulation.go_offline();
    let mut receipt = rig.topic.try_send_tracked(Record::new("tracked")).unwrap();
    rig.fill(1);
    let (hurried, record) = (rig.topic.within(secs(3)), Record::new(&[7; 200]));
    let errors = rig.simulation.block_on(async {
        [
            rig.topic.send(record).await.unwrap_err(),
            hurried.send_tracked(record).await.unwrap_err(),
            rig.producer.flush(secs(3)).await.unwrap_err(),
            receipt.within(secs(3)).await.unwrap_err(),
            rig.topic.partitions(secs(3)).await.unwrap_err(),
        ]
    });
    assert_eq!(rig.simulation.elapsed(), secs(15));
    for error in errors {
        assert!(matches!(error, Error::TimedOut(Some(it)) if it.cause() == Cause::Unreachable), "{error:?}");
    }
}

#[test]
fn small_records_do_not_starve_a_large_one() {
    let rig = Rig::sized(cluster(1, 4), defaults(), DEVICE);
    rig.fill(50);
    let flood = async {
        loop {
            rig.topic.send(Record::new(&[7; 50])).await.unwrap();
        }
    };
    let first = rig.simulation.run_for(secs(1), select(flood, rig.topic.send(Record::new(&[7; 3000]))));
    assert!(matches!(first, Some(Either::Second(Ok(())))));
}

/// How many batches of one partition go out before any is answered.
fn window(config: Config) -> usize {
    let rig = warm(config.batch_size(0));
    rig.simulation.set_latency(secs(1));
    rig.send_all(&numbered(20, 2));
    rig.pass(ms(1500));
    rig.cluster.batches().len() - 1
}

#[test]
fn five_batches_are_in_flight_with_idempotence_and_one_without() {
    assert_eq!(window(defaults()), 5);
    assert_eq!(window(defaults().max_in_flight(2)), 2);
    assert_eq!(window(defaults().idempotence(false)), 1);
}

#[test]
fn each_level_of_acks_is_asked_for_and_only_all_is_idempotent() {
    for (acks, code, offset) in [(Acks::None, 0, None), (Acks::Leader, 1, Some(0)), (Acks::All, -1, Some(0))] {
        let rig = warm(defaults().acks(acks));
        rig.pass(ms(10));
        assert_eq!(rig.cluster.requests().last().unwrap().acks, Some(code));
        assert_eq!((rig.values(), rig.delivery("first").offset), (vec!["first".into()], offset));
        assert_eq!(rig.requests(ApiKey::InitProducerId), usize::from(acks == Acks::All));
    }
}

#[test]
fn a_flush_does_not_wait_for_records_that_come_after_it() {
    let rig = Rig::new(cluster(2, 2), defaults()).informed();
    rig.cluster.inject(Fault::hang().broker(2).always());
    rig.send_to(0, "before");
    let later = async {
        rig.send_to(1, "after");
        std::future::pending::<()>().await;
    };
    assert!(matches!(rig.simulation.block_on(select(rig.producer.flush(secs(5)), later)), Either::First(Ok(()))));
}

#[test]
fn a_flush_with_no_time_at_all_tells_whether_anything_is_left() {
    let rig = warm(defaults().linger(HOUR));
    let poll = || rig.simulation.block_on(rig.producer.flush(ms(0)));
    assert_eq!([poll(), poll()], [Ok(()); 2]);
    rig.send("a");
    assert_eq!(poll(), Err(Error::TimedOut(None)));
    rig.pass(ms(10));
    assert_eq!((poll(), rig.values()), (Ok(()), vec!["first".into(), "a".into()]));
}
