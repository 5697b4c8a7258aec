use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use batchling::{Error, Header, Limit, Output, Record, Serialize};
use batchling_std::Json;

use super::*;

/// Runs its closure with the number of times that it has run before.
struct Scripted<F>(AtomicUsize, F);

fn scripted<F: Fn(usize, &mut Output<'_>) -> Result<(), &'static str>>(script: F) -> Scripted<F> {
    Scripted(AtomicUsize::new(0), script)
}

impl<F: Fn(usize, &mut Output<'_>) -> Result<(), &'static str>> Serialize for Scripted<F> {
    fn serialize(&self, out: &mut Output<'_>) -> Result<(), &'static str> {
        self.1(self.0.fetch_add(1, Relaxed), out)
    }
}

#[test]
fn numbers_are_big_endian_and_text_is_utf8() {
    let (cluster, sim, producer) = start(config(), DEVICE);
    let topic = producer.topic("t").unwrap();
    for record in [
        Record::typed(&-2_i16),
        Record::typed(&258_i32),
        Record::typed(&1_i64),
        Record::typed(&1.5_f32),
        Record::typed(&true),
        Record::typed(&"é"),
        Record::typed(&""),
        Record::typed(&Json(("a", 1.5, None::<u8>))),
    ] {
        topic.try_send(record).unwrap();
    }
    sim.block_on(producer.flush(PATIENCE)).unwrap();
    let expected: [&[u8]; 8] = [
        &[0xff, 0xfe],
        &[0, 0, 1, 2],
        &[0, 0, 0, 0, 0, 0, 0, 1],
        &[0x3f, 0xc0, 0, 0],
        &[1],
        &[0xc3, 0xa9],
        &[],
        br#"["a",1.5,null]"#,
    ];
    assert_eq!(values(&cluster), expected);
}

#[test]
fn a_typed_key_goes_where_its_bytes_go() {
    let cluster = Cluster::new(3).with_topic("t", 7);
    let sim = Simulation::new(&cluster);
    let topic = sim.producer(config()).topic("t").unwrap();
    let partition = |record: Record<'_>| sim.block_on(topic.try_send_tracked(record).unwrap()).unwrap().partition;
    for id in 0..50_i64 {
        assert_eq!(partition(Record::null().typed_key(&id)), partition(Record::null().key(&id.to_be_bytes())));
    }
    assert!(cluster.records("t").iter().all(|record| record.key.as_ref().unwrap().len() == 8));
}

#[test]
fn values_of_every_length_arrive_whole_through_a_full_pool() {
    let small_pages = Capacity { pages: 300, ..DEVICE };
    for capacity in [small_pages, HOST] {
        let (cluster, sim, producer) = start(config(), capacity);
        let topic = producer.topic("t").unwrap();
        let lengths = [0, 1, 63, 64, 200, 256, 257, 8191, 8192, 16_383, 16_384, 16_385, 40_000, 70_000].repeat(8);
        let sent: Vec<Vec<u8>> = lengths.iter().map(|&len| (0..len).map(|at| (at % 251) as u8).collect()).collect();
        let headers = [Header::new("unit", "celsius")];
        for value in &sent {
            let in_pieces = scripted(|_, out| value.chunks(1000).try_for_each(|piece| piece.serialize(out)));
            sim.block_on(topic.send(Record::typed(&in_pieces).typed_key(&"k").headers(&headers))).unwrap();
        }
        sim.block_on(producer.flush(PATIENCE)).unwrap();
        assert!(values(&cluster) == sent);
        for record in cluster.records("t") {
            assert_eq!(record.key.unwrap(), b"k");
            assert_eq!(record.headers, [("unit".into(), Some(b"celsius".into()))]);
        }
        assert_eq!(producer.pool_usage().used, 0);
    }
}

#[test]
fn a_serializer_that_misbehaves_queues_nothing_and_keeps_no_page() {
    let (cluster, sim, producer) = start(config(), HOST);
    let topic = producer.topic("t").unwrap();
    let long = [7; 50_000];

    let failing = scripted(|_, out| long.serialize(out).and(Err("no")));
    assert_eq!(topic.try_send(Record::typed(&failing)), Err(Error::Serializer("no")));
    assert_eq!(topic.try_send(Record::new("v").typed_key(&failing)), Err(Error::Serializer("no")));
    let failing_later = scripted(|run, out| long.serialize(out).and(if run == 0 { Ok(()) } else { Err("late") }));
    assert_eq!(topic.try_send(Record::typed(&failing_later)), Err(Error::Serializer("late")));
    for lengths in [[20_000, 50_000], [50_000, 20_000]] {
        let fickle = scripted(|run, out| long[..lengths[run]].serialize(out));
        assert!(matches!(topic.try_send(Record::typed(&fickle)), Err(Error::Serializer(_))));
    }
    let panicking = scripted(|run, out| long.serialize(out).inspect(|()| assert_eq!(run, 0)));
    assert!(catch_unwind(AssertUnwindSafe(|| topic.try_send(Record::typed(&panicking)))).is_err());
    let no_json = Json(BTreeMap::from([((1, 2), 3)]));
    assert!(matches!(topic.try_send(Record::typed(&no_json)), Err(Error::Serializer(_))));

    assert_eq!(producer.pool_usage().used, 0);
    topic.try_send(Record::new("after")).unwrap();
    sim.block_on(producer.flush(PATIENCE)).unwrap();
    assert_eq!(cluster.values("t"), ["after"]);
}

#[test]
fn sizes_past_a_limit_are_refused_with_the_size() {
    let (_cluster, _sim, producer) = start(config(), Capacity::host(4096));
    let topic = producer.topic("t").unwrap();
    let (long, key) = (vec![0; 100_000], vec![0; 1025]);
    assert_eq!(topic.try_send(Record::typed(&long)), topic.try_send(Record::new(&long)));
    assert!(matches!(topic.try_send(Record::typed(&long)), Err(Error::TooLarge { size: 100_000.., .. })));
    let refused = Error::TooLarge { size: 1025, limit: 1024, of: Limit::Extras };
    assert_eq!(topic.try_send(Record::null().typed_key(&key)), Err(refused));

    let (_cluster, _sim, device) = start(config(), DEVICE);
    let refused = Error::TooLarge { size: 1025, limit: 96, of: Limit::Extras };
    assert_eq!(device.topic("t").unwrap().try_send(Record::null().typed_key(&key)), Err(refused));
}

#[test]
fn a_serializer_runs_with_no_lock_held() {
    let (cluster, sim, producer) = start(config(), HOST);
    let topic = producer.topic("t").unwrap();
    let sending = scripted(|_, out| {
        topic.try_send(Record::new("inner")).unwrap();
        [b'x'; 20_000].serialize(out)
    });
    topic.try_send(Record::typed(&sending)).unwrap();
    sim.block_on(producer.flush(PATIENCE)).unwrap();
    assert_eq!(cluster.values("t"), ["inner", "inner", &"x".repeat(20_000)]);
}
