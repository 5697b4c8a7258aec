//! `consume --jsonl` and `produce --jsonl`.

use std::time::Duration;

use batchling_std::{Header, Producer, Record, Timestamp};
use batchling_testkit::Cluster;

use crate::harness::{Site, as_people_save};

#[test]
fn a_topic_comes_through_the_pipe_byte_for_byte() {
    let site = Site::of(Cluster::new(1).with_topic("from", 3).with_topic("t", 3));
    let every_byte = Vec::from_iter(0..=255);
    // Its line is six times as long, and so longer than any record may be.
    let large = vec![1; 200_000];
    let fields = [None, Some(&b""[..]), Some(b"null"), Some(&every_byte), Some("\u{feff}a\r\n\"b\"\n\n\\é".as_bytes())];
    let producer = Producer::connect(site.listener.bootstrap()).unwrap();
    let from = producer.topic("from").unwrap();
    let headers = fields.map(|value| Header { name: "the \"same\"", value });
    for (index, (key, value)) in fields.iter().flat_map(|key| fields.map(|value| (key, value))).enumerate() {
        let record = value.map_or(Record::null(), Record::new).headers(&headers[..index % 6]);
        let record = record.partition(index as u32 % 3).timestamp(Timestamp::from_unix_millis(index as u64));
        from.send(key.map_or(record, |key| record.key(key))).unwrap();
    }
    from.send(Record::new(&large)).unwrap();
    producer.close(Duration::from_secs(120)).unwrap();

    let lines = site.batchling("consume -b BROKERS -t from -e --jsonl --timeout 120").run().succeeds().stdout;
    assert_eq!(lines.lines().count(), 26);
    site.produce("--jsonl --keep-partitions").input(lines).run().succeeds();
    let [from, to] = ["from", "t"].map(|topic| {
        let records = site.cluster.records(topic).into_iter();
        let mut all =
            Vec::from_iter(records.map(|it| (it.partition, it.offset, it.timestamp, it.key, it.value, it.headers)));
        all.sort();
        all
    });
    assert!(from == to);
}

#[test]
fn lines_are_read_as_people_save_and_type_them() {
    let clean = r#"{"key":"a","value":"é\n"}
  { "value" : null, "headers" : [], "timestamp" : 5, "key" : { "base64" : "Yg==" } }
{"value":"","partition":7,"topic":"other","offset":3}
"#;
    for (name, bytes) in as_people_save(clean) {
        let site = Site::new();
        site.write(name, bytes).produce(&format!("--jsonl {name}")).run().succeeds();
        assert_eq!(site.pairs(), ["a=é\n", "b=null", "null="], "{name}");
    }
}

#[test]
fn a_bad_line_is_named_with_its_cause_and_the_rest_are_sent() {
    let bad = [
        (r#"{"value":"cut"#, "EOF while parsing a string"),
        (r#"{"key":"k"}"#, "missing field `value`"),
        (r#"{"payload":"v"}"#, "unknown field `payload`"),
        (r#"{"value":"a","value":"b"}"#, "duplicate field `value`"),
        (r#"{"value":{"a":1}}"#, "expected a string, null or"),
        (r#"{"value":{"base64":"!"}}"#, "expected standard base64"),
        (r#"{"value":"v","timestamp":"today"}"#, "expected a timestamp in whole milliseconds"),
        (r#"{"value":"v","headers":["a"]}"#, r#"invalid type: string "a", expected a header such as"#),
        (r#"{"value":"a"}{"value":"b"}"#, "trailing characters at column 14"),
        (r#"["k","v"]"#, "expected one JSON object on each line"),
    ];
    let site = Site::new();
    let input = format!("{}\n{{\"value\":\"good\"}}", bad.map(|(line, _)| line).join("\n"));
    let mut ended = site.produce("--jsonl -H added=1").input(input).run().exits(1).saying("10 lines refused");
    for (number, (_, cause)) in (1..).zip(bad) {
        ended = ended.saying(&format!("line {number}: {cause}"));
    }
    assert_eq!(site.values(), ["good"]);
    assert_eq!(site.cluster.records("t")[0].headers, [("added".into(), Some("1".into()))]);
}
