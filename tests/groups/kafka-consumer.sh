# shellcheck shell=bash
# about: consumers, request/reply and listeners against real Kafka, Spring Kafka and the Java client
# default: yes

shared_kafka
need_spring
# These tests mostly wait for the group's timers.
test_target kafka_consumer --nocapture --test-threads 4 "$@"
