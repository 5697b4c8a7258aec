//! `-s` and `-r` against real Kafka and Apicurio, with Confluent's serializers as the other party.

use std::process::Command;

use batchling_kafka::{serializers, shared};

/// Runs a line of shell. Gives what it prints, or else what it says.
fn shell(line: &str) -> Result<String, String> {
    let function = r#"batchling() { "$OURS" "$@" -b "$BATCHLING_KAFKA" -r "$BATCHLING_APICURIO" --timeout 120; }"#;
    let mut bash = Command::new("bash");
    bash.args(["-o", "pipefail", "-c", &format!("{function}; {line}")]).env("OURS", env!("CARGO_BIN_EXE_batchling"));
    let ended = bash.output().unwrap();
    let [printed, said] = [ended.stdout, ended.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    if ended.status.success() { Ok(printed) } else { Err(said) }
}

/// Confluent writes, and the command prints that as `expected`. The command sends that text, and Confluent reads it.
/// Gives the first topic.
fn both_ways(kind: &str, expected: &[&str]) -> String {
    let [theirs, ours] = [(); 2].map(|()| shared().new_topic(1, &[]));
    serializers::run(&theirs, &["write", kind]);
    let printed = shell(&format!("batchling consume -t {theirs} -e -Z -K ' ' -s {kind}")).unwrap();
    assert_eq!(Vec::from_iter(printed.lines()), expected);

    let subjects = format!("-s key={kind}:{theirs}-key -s value={kind}:{theirs}-value");
    shell(&format!(
        "batchling consume -t {theirs} -e --jsonl -s {kind} | batchling produce -t {ours} --jsonl {subjects}"
    ))
    .unwrap();
    serializers::run(&ours, &["check", kind]);
    let [from, to] = [&theirs, &ours].map(|topic| Vec::from_iter(shared().read_back(topic).map(|it| it.content)));
    assert_eq!(from, to);
    theirs
}

#[test]
fn avro_with_a_reference_and_every_type() {
    let start = r#"{"on":true,"small":1.5,"large":0.1,"raw":"\u0000ÿ","mac":"ab","#;
    let middle = r#""counts":[-1,2147483647],"tags":{"a":null,"b":{"string":"é\n"},"c":{"long":-9223372036854775808}},"place":{"geo.Place":{"city":"Oslo","side":"OUT"}}"#;
    let end = r#","at":1700000000000,"price":"A","id":"00000000-0000-0000-0000-000000000007"}"#;
    let first = format!(r#"{{"id":1}} {start}{middle}{end}"#);
    let second = format!(r#"NULL {start}"counts":[],"tags":{{}},"place":null{end}"#);
    let topic = both_ways("avro", &[&first, &second, r#"{"id":2} NULL"#]);

    let said = shell(&format!("echo 1 | batchling produce -t {topic} -s value=avro:999999")).unwrap_err();
    assert!(said.contains("the schema registry has no schema 999999"), "{said}");
}

#[test]
fn json_schema_with_a_reference() {
    let topic = both_ways("json", &[r#"1 {"place":{"city":"Oslo"},"n":9223372036854775807}"#, "NULL {}", "2 NULL"]);
    let said = shell(&format!(r#"echo '{{"place":{{}}}}' | batchling produce -t {topic} -s json"#)).unwrap_err();
    assert!(said.contains(r#"line 1: value: /place: "city" is a required property"#), "{said}");
}
