# shellcheck shell=bash
# about: Avro and JSON Schema by the command, and Protobuf from firmware, against Apicurio and Confluent's serializers
# default: no

shared_kafka
need_serializers
need_qemu
need protoc protobuf-compiler
start_apicurio
test_target registry "$@"
test_target kafka_firmware_protobuf --nocapture "$@"
