# shellcheck shell=bash
# about: consumers, request/reply and listeners against real Kafka, Spring Kafka, the Java client and librdkafka
# default: yes

shared_kafka
need_spring
need_librdkafka
# These tests mostly wait for the group's timers.
test_target kafka_consumer --nocapture --test-threads 6 "$@"
