# shellcheck shell=bash
# about: the batchling command on real Kafka, beside kcat and Java's Admin client
# default: yes

shared_kafka
need_spring
test_target kcat "$@"
