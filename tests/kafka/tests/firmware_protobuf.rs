//! The core's Protobuf framing beside Confluent's: from firmware under QEMU, and back.

use std::fs;

use batchling::schema::read_protobuf;
use batchling_kafka::qemu::Image;
use batchling_kafka::{serializers, shared};
use tempfile::TempDir;

const PROTO: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples/firmware/protobuf/reading.proto");

#[test]
fn confluents_deserializer_reads_what_the_firmware_sends() {
    let (image, kafka) = (Image::build("protobuf", "protobuf"), shared());
    let topic = kafka.new_topic(1, &[]);
    let id: u32 = serializers::run(&topic, &["register-protobuf", PROTO]).trim().parse().unwrap();
    let machine = image.machine().reaching(kafka.bootstrap());
    let device = machine.storing("topic", &topic).storing("schema-id", id.to_be_bytes()).start();
    kafka.wait_for_records(&topic, 3);
    drop(device);

    let read = serializers::run(&topic, &["read-protobuf", PROTO, "Reading", "3"]);
    assert_eq!(read, "temperature: -150\nnumber: 1 temperature: -50\nnumber: 2 temperature: 50\n");
    let first = kafka.read_back(&topic).next().unwrap().content.value.unwrap();
    assert_eq!(first[..6], [&[0][..], &id.to_be_bytes(), &[0]].concat());
    println!(
        "{} bytes of flash, of which the framing has {}",
        image.flash_bytes(),
        image.bytes_under(&["batchling::kafka::schema"])
    );
}

#[test]
fn the_core_reads_the_indexes_that_confluents_serializer_writes() {
    let (folder, kafka) = (TempDir::new().unwrap(), shared());
    let (file, topic) = (folder.path().join("nested.proto"), kafka.new_topic(1, &[]));
    fs::write(&file, r#"syntax = "proto3"; message A { message D {} } message B { message C {} message D {} }"#)
        .unwrap();
    serializers::run(&topic, &["write-protobuf", file.to_str().unwrap(), "A", "B", "A.D", "B.D"]);
    let indexes = kafka.read_back(&topic).map(|record| {
        let value = record.content.value.unwrap();
        let (_, indexes, message) = read_protobuf(&value).unwrap();
        assert!(message.is_empty());
        Vec::from_iter(indexes)
    });
    assert_eq!(Vec::from_iter(indexes), [vec![0], vec![1], vec![0, 0], vec![1, 1]]);
}
