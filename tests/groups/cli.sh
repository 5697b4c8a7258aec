# shellcheck shell=bash
# about: the batchling command on real Kafka, beside kcat
# default: yes

shared_kafka
cargo test -p batchling-cli --test real -- "$@"
