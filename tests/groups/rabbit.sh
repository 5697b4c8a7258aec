# shellcheck shell=bash
# about: start a local RabbitMQ to play with, until Ctrl-C
# default: no

need_rabbitmq
cargo run -q -p batchling-rabbitmq --bin local-rabbitmq
