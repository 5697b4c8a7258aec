//! Typed keys and values are what Java's serializers write.

use std::fmt::Display;

use batchling_kafka::{PATIENCE, java, shared};
use batchling_std::{Record, Serialize};
use fastrand::Rng;

use crate::{config, connect};

const PARTITIONS: u32 = 7;

struct Sample {
    value: Box<dyn Serialize + Sync>,
    java_type: &'static str,
    literal: String,
}

fn samples<T: Serialize + Display + Sync + 'static>(
    java_type: &'static str,
    edges: impl IntoIterator<Item = T>,
    any: fn(&mut Rng) -> T,
) -> Vec<Sample> {
    let mut random = Rng::with_seed(3);
    let values = edges.into_iter().chain((0..200).map(|_| any(&mut random)));
    values.map(|value| Sample { java_type, literal: value.to_string(), value: Box::new(value) }).collect()
}

#[test]
fn values_and_keys_are_javas_bytes_and_keys_go_to_javas_partitions() {
    let text = |random: &mut Rng| String::from_iter((0..random.usize(..30)).map(|_| random.char(..)));
    let mut all = vec![Sample { java_type: "byte[]", literal: "\0raw".into(), value: Box::new(*b"\0raw") }];
    all.extend(samples("boolean", [false, true], Rng::bool));
    all.extend(samples("short", [i16::MIN, -1, 0, i16::MAX], |random| random.i16(..)));
    all.extend(samples("int", [i32::MIN, -1, 0, i32::MAX], |random| random.i32(..)));
    all.extend(samples("long", [i64::MIN, -1, 0, i64::MAX], |random| random.i64(..)));
    all.extend(samples("float", [f32::MIN, -0.0, f32::MIN_POSITIVE, f32::NAN], |random| random.f32() * 1e3));
    all.extend(samples("double", [f64::MIN, -0.0, f64::MIN_POSITIVE, f64::NAN], |random| random.f64() * 1e3));
    all.extend(samples("String", ["", "\0", "größe 🌡"].map(String::from), text));
    let expected = java::serialize(all.iter().map(|sample| (sample.java_type, sample.literal.as_str())));

    let kafka = shared();
    let name = kafka.new_topic(PARTITIONS, &[]);
    let topic = connect(config(&kafka), &name);
    let send = |Sample { value, .. }: &Sample| topic.send_tracked(Record::typed(&&**value).typed_key(&&**value));
    let receipts = Vec::from_iter(all.iter().map(send).map(Result::unwrap));
    topic.producer().close(PATIENCE).unwrap();

    let (stored, partitions) = (Vec::from_iter(kafka.read_back(&name)), java::partitions(&expected, PARTITIONS));
    assert_eq!((stored.len(), expected.len()), (all.len(), all.len()));
    for (index, receipt) in receipts.into_iter().enumerate() {
        let (place, literal) = ((partitions[index], receipt.wait().unwrap().offset), &all[index].literal);
        let content = &stored.iter().find(|it| (it.partition, Some(it.offset)) == place).unwrap().content;
        assert_eq!([content.key.as_ref(), content.value.as_ref()], [Some(&expected[index]); 2], "{literal}");
    }
}
