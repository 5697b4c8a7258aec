//! What a record can hold, and the size check.

use crate::rig::*;
use batchling::{Acks, Capacity, Error, Header, Limit, Record, Timestamp};
use batchling_testkit::Simulation;
use embassy_sync::blocking_mutex::raw::CriticalSectionRawMutex;
use std::sync::Arc;

#[test]
fn null_and_empty_stay_distinct() {
    let rig = Rig::new(cluster(1, 1), defaults());
    let headers = [Header::new("empty", ""), Header::null("null")];
    rig.topic.try_send(Record::null().key("")).unwrap();
    rig.topic.try_send(Record::new("").headers(&headers)).unwrap();
    rig.flush().unwrap();
    let [first, second] = &rig.cluster.records(TOPIC)[..] else { panic!("not two records") };
    assert_eq!((&first.key, &first.value), (&Some(vec![]), &None));
    assert_eq!((&second.key, &second.value), (&None, &Some(vec![])));
    assert_eq!(second.headers, [("empty".into(), Some(vec![])), ("null".into(), None)]);
}

#[test]
fn a_record_keeps_its_own_timestamp_and_others_get_the_time_of_their_send() {
    let rig = Rig::new(cluster(1, 1), defaults());
    let now = rig.simulation.timestamp().as_unix_millis();
    rig.send("now");
    rig.topic.try_send(Record::new("earlier").timestamp(Timestamp::from_unix_millis(now - 5000))).unwrap();
    rig.flush().unwrap();
    let times: Vec<_> = rig.cluster.records(TOPIC).iter().map(|record| record.timestamp as u64).collect();
    assert_eq!(times, [now, now - 5000]);
}

#[test]
fn one_producer_serves_many_topics() {
    let (rig, names) = (Rig::new(cluster(3, 1), defaults()), numbered(200, 30));
    for name in &names {
        rig.cluster.create_topic(name, 2);
        rig.producer.topic(name).unwrap().try_send(Record::new(name)).unwrap();
    }
    rig.flush().unwrap();
    names.iter().for_each(|name| assert_eq!(rig.cluster.values(name), [name.as_str()]));
}

#[test]
fn a_record_over_the_request_limit_is_refused_with_its_size_and_the_limit() {
    let rig = Rig::sized(cluster(1, 1), defaults(), Capacity::host(4 << 20));
    let value = vec![7; 1 << 20];
    let Err(Error::TooLarge { size, limit, of }) = rig.topic.try_send(Record::new(&value)) else { panic!("accepted") };
    assert_eq!((size, limit, of), (value.len() + 88, 1 << 20, Limit::Request));
    assert_eq!(rig.producer.pool_usage().used, 0);

    let largest = &value[..value.len() - 87];
    rig.topic.try_send(Record::new(largest)).unwrap();
    rig.flush().unwrap();
    assert!(rig.cluster.records(TOPIC)[0].value.as_deref() == Some(largest));
}

#[test]
fn full_now_differs_from_never_fits() {
    let rig = Rig::sized(cluster(1, 1), defaults(), DEVICE);
    rig.fill(100);
    assert_eq!(rig.topic.try_send(Record::new(&[7; 3000])), Err(Error::Full));
    let never = rig.simulation.block_on(rig.topic.send(Record::new(&[7; 4000])));
    assert!(matches!(never, Err(Error::TooLarge { size: 4025, limit: 3584, of: Limit::Pool })), "{never:?}");
    rig.flush().unwrap();
    assert_eq!(rig.topic.try_send(Record::new(&[7; 3000])), Ok(()));
}

#[test]
fn a_record_larger_than_the_batch_size_goes_alone_and_in_order() {
    let (rig, large) = (Rig::new(cluster(1, 1), defaults().batch_size(200)), "x".repeat(20_000));
    ["before", &large, "after"].into_iter().for_each(|value| rig.send(value));
    rig.flush().unwrap();
    assert_eq!(rig.values(), ["before", &large, "after"]);
    assert_eq!(rig.cluster.batches().len(), 3);
}

#[test]
fn names_that_kafka_forbids_are_refused() {
    let rig = Rig::new(cluster(1, 1), defaults());
    for name in ["", ".", "..", "a b", "é", &"x".repeat(250)] {
        assert_eq!(rig.producer.topic(name).unwrap_err(), Error::InvalidTopicName, "{name:?}");
    }
}

#[test]
fn invalid_settings_are_refused_by_name() {
    let simulation = Simulation::new(&cluster(1, 1));
    for (config, name) in [
        (batchling::Config::new("kafka.test:port"), "bootstrap.servers"),
        (defaults().acks(Acks::Leader).idempotence(true), "acks"),
        (defaults().max_in_flight(6), "max.in.flight"),
        (defaults().max_request_size(10), "max.request.size"),
    ] {
        let made = batchling::with_heap::<CriticalSectionRawMutex>(config, GATEWAY, Arc::new(simulation.platform()));
        assert!(made.unwrap_err().to_string().contains(name), "{name}");
    }
}
