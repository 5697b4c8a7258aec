# shellcheck shell=bash
# about: time a listener with 10% dead letters beside Spring Kafka's, in under a minute once it is built
# default: no

need_kafka
need_spring
listen=$(tests/bench/prepare listen)
run_program bench-listener "$listen"
