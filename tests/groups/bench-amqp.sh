# shellcheck shell=bash
# about: time the AMQP publisher beside lapin and amqprs on real RabbitMQ (arguments: messages, and rounds)
# default: no

need_rabbitmq
perf=$(tests/bench/prepare amqp-perf)
run_program local-rabbitmq "$perf" "$@"
