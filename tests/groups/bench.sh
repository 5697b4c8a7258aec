# shellcheck shell=bash
# about: time batchling beside franz-go, librdkafka and Java on real Kafka (see: tests/run bench --help)
# default: no

need_kafka
cargo run -q -p batchling-bench -- "$@"
