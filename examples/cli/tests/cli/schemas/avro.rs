use serde_json::{Value, json};

use super::*;
use crate::harness::as_people_save;

fn record(name: &str, fields: &[(&str, Value)]) -> Value {
    let fields = Vec::from_iter(fields.iter().map(|(name, schema)| json!({"name": name, "type": schema})));
    json!({"type": "record", "name": name, "fields": fields})
}

fn start(schema: Value) -> (Site, Server, String) {
    let server = Server::start();
    server.add(7, "t-value", "AVRO", schema, &[]);
    let flags = format!("-s avro -r {}", server.url);
    (Site::new(), server, flags)
}

#[test]
fn lines_become_datums_and_are_printed_as_they_were() {
    let floats = json!({"type": "array", "items": "float"});
    let tags = json!({"type": "map", "values": ["null", "bytes", "R"]});
    let (site, server, flags) = start(record("n.R", &[("floats", floats), ("tags", tags)]));
    let lines = r#"{"floats":[0.1,"-Infinity"],"tags":{"a":null,"b":{"bytes":"ÿ"},"c":{"n.R":{"floats":[],"tags":{}}}}}
{"floats":[],"tags":{}}
"#;
    for (name, bytes) in as_people_save(lines) {
        site.write(name, bytes).produce(&format!("{flags} {name}")).run().succeeds();
    }
    let datum = b"\x04\xcd\xcc\xcc\x3d\0\0\x80\xff\0\x06\x02a\0\x02b\x02\x02\xff\x02c\x04\0\0\0";
    assert_eq!(values(&site), vec![[framed(7, datum), framed(7, [0, 0])]; 9].concat());
    assert_eq!(consume(&site, &flags).run().succeeds().stdout, lines.repeat(9));
    assert_eq!(server.requests().iter().filter(|path| *path == "/schemas/ids/7").count(), 1);
}

#[test]
fn kcats_modes_take_keys_tombstones_and_its_json() {
    let (site, server, flags) = start(json!("long"));
    server.add(8, "t-key", "AVRO", json!("string"), &[]);
    site.batchling(&format!("-P -F none -b BROKERS -t t -K : -Z {flags}"))
        .input("\"k\":1\r\n\"gone\":\n")
        .run()
        .succeeds();
    append(&site, [Record::new(&framed(7, [4])).key("plain")]);
    let read = |more| site.batchling(&format!("-C -F none -b BROKERS -t t -e {flags} {more}")).run();
    assert_eq!(read("-Z").succeeds().stdout, "1\nNULL\n2\n");
    let json = read("-J").exits(1).saying("offset 2: key: it lacks a schema registry's framing").stdout;
    let ends =
        [r#""k","key_schema_id":8,"payload":1,"value_schema_id":7}"#, r#""gone","key_schema_id":8,"payload":null}"#];
    assert_eq!(Vec::from_iter(json.lines().map(|line| line.split_once(r#""key":"#).unwrap().1)), ends);
    assert_eq!(read("-c 1 -f %S:%s").stdout, "6:1");
}

#[test]
fn a_bad_line_is_named_and_the_rest_are_sent() {
    let (site, _server, flags) = start(json!({"type": "record", "name": "R", "fields": [
        {"name": "n", "type": "int"},
        {"name": "note", "type": ["null", "string"], "default": null},
        {"name": "any", "type": ["long", "double"], "default": 1},
        {"name": "list", "type": {"type": "array", "items": "float"}, "default": []},
        {"name": "side", "type": {"type": "enum", "name": "S", "symbols": ["IN", "OUT"]}, "default": "OUT"},
        {"name": "mac", "type": {"type": "fixed", "name": "M", "size": 1}, "default": "ÿ"},
    ]}));
    let bad = [
        (r#"{"n":1"#, "it is not JSON"),
        (r#"{}"#, r#"missing field "n""#),
        (r#"{"n":1,"nite":"x"}"#, r#"unknown field "nite""#),
        (r#"{"n":2147483648}"#, "/n: expected int"),
        (r#"{"n":1.5}"#, "/n: expected int"),
        (r#"{"n":1,"note":5}"#, "/note: expected string"),
        (r#"{"n":1,"any":5}"#, "/any: it fits both long and double"),
        (r#"{"n":1,"any":null}"#, "/any: expected one of long, double"),
        (r#"{"n":1,"list":[1,1e39]}"#, "/list/1: expected float"),
        (r#"{"n":1,"side":"UP"}"#, "/side: expected one of IN, OUT"),
        (r#"{"n":1,"mac":"Ā"}"#, r"/mac: expected a string of \u0000 to \u00ff, of length 1"),
    ];
    let input = format!("{}\n{}", bad.map(|(line, _)| line).join("\n"), r#"{"note":"x","n":1}"#);
    let mut ended = site.produce(&flags).input(input).run().exits(1).saying("11 lines refused");
    for (number, (_, cause)) in (1..).zip(bad) {
        ended = ended.saying(&format!("line {number}: value: {cause}"));
    }
    assert_eq!(values(&site), [framed(7, b"\x02\x02\x02x\0\x02\0\x02\xff")]);
}

#[test]
fn a_bad_record_is_named_whatever_lengths_it_states_and_the_rest_are_printed() {
    let (site, server, flags) = start(json!("string"));
    let array = |items| json!({"type": "array", "items": items});
    server.add(1, "nulls", "AVRO", array(array(json!("null"))), &[]);
    server.add(2, "list", "AVRO", record("L", &[("next", json!(["null", "L"]))]), &[]);
    server.add(3, "other", "PROTOBUF", json!(""), &[]).add(4, "broken", "AVRO", json!("\u{1b}[2J"), &[]);
    let huge = b"\xfe\xff\xff\xff\xff\xff\xff\xff\x7f";
    let bad = [
        (b"text".to_vec(), "it lacks a schema registry's framing"),
        (framed(99, []), "the schema registry has no schema 99"),
        (framed(u32::MAX, []), "the schema registry has no schema 4294967295"),
        (framed(3, []), "schema 3 is PROTOBUF, but -s says avro"),
        (framed(4, []), "schema 4 cannot be used"),
        (framed(7, b"\x08ab"), "it does not match its schema"),
        (framed(7, b"\x02ab"), "it does not match its schema: 1 byte left over"),
        (framed(7, huge), "it does not match its schema: Unable to allocate"),
        (framed(1, huge), "it does not match its schema: Unable to allocate"),
        // Each inner array has 700,000 items, which is within the limit.
        (framed(1, [&[100][..], &b"\xc0\xb9\x55\0".repeat(50), &[0]].concat()), "it does not match its schema: Unable"),
        (framed(2, [2; 100_000]), "it does not match its schema"),
    ];
    let (good, guid) = (framed(7, b"\x02a"), [batchling_std::Header::new("__value_schema_id", &[1; 17])]);
    let last = [Record::new(&good).headers(&guid), Record::new(&good)];
    append(&site, bad.iter().map(|(bytes, _)| Record::new(bytes)).chain(last));
    let mut ended =
        consume(&site, &flags).run().exits(1).saying("12 records could not be decoded").never_saying("\x1b");
    for (offset, (_, cause)) in bad.iter().enumerate() {
        ended = ended.saying(&format!("topic t, partition 0, offset {offset}: value: {cause}"));
    }
    assert_eq!(ended.saying("offset 11: value: a schema that is named in the header").stdout, "\"a\"\n");
}

#[test]
fn defaults_that_never_end_refuse_only_their_line() {
    let field = |name| json!({"name": name, "type": ["R", "null"], "default": {}});
    let (site, _server, flags) = start(json!({"type": "record", "name": "R", "fields": [field("a"), field("b")]}));
    site.produce(&flags).input("{}\n{\"a\":null,\"b\":null}").run().exits(1).saying("line 1: value: it is too large");
    assert_eq!(values(&site), [framed(7, [2, 2])]);
}

#[test]
fn references_may_share_a_reference_and_use_its_inner_types() {
    let (site, server) = (Site::new(), Server::start());
    let side = json!({"type": "enum", "name": "Side", "symbols": ["IN", "OUT"]});
    // Registries accept a default like this one.
    let base = json!({"type": "record", "name": "x.Base", "fields": [{"name": "side", "type": side, "default": null}]});
    server.add(1, "x/base", "AVRO", base, &[]);
    server.add(2, "a", "AVRO", record("x.A", &[("base", json!("Base"))]), &["x/base"]);
    server.add(3, "b", "AVRO", record("y.B", &[("side", json!("x.Side"))]), &["x/base"]);
    server.add(4, "events", "AVRO", json!(["x.A", "y.B"]), &["a", "b"]);
    for source in ["events", "4"] {
        site.produce(&format!("-s value=avro:{source} -r {}", server.url)).input(r#"{"side":"OUT"}"#).run().succeeds();
    }
    assert_eq!(values(&site), [framed(4, [2, 2]), framed(4, [2, 2])]);
    let printed = consume(&site, &format!("-s avro -c 1 -r {}", server.url)).run().succeeds().stdout;
    assert_eq!(printed, "{\"y.B\":{\"side\":\"OUT\"}}\n");
}
