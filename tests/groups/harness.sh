# shellcheck shell=bash
# about: the real-broker harness itself: topics, read-back, secure listeners, frozen and killed brokers
# default: yes

shared_kafka
real_test harness "$@"
