# shellcheck shell=bash
# about: the batchling command on real Kafka, beside kcat
# default: yes

shared_kafka
test_target kcat "$@"
