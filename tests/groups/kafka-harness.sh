# shellcheck shell=bash
# about: the real-broker harness itself: topics, read-back, secure listeners, frozen and killed brokers
# default: yes

shared_kafka
test_target kafka_harness "$@"
