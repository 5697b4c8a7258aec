# shellcheck shell=bash
# about: the AMQP publisher and its command against real RabbitMQ, the Java client and Spring
# default: yes

need_rabbitmq
need_rabbitmq_clients
cargo build -q -p batchling-cli
BATCHLING_CLI=$(target_dir)/debug/batchling
export BATCHLING_CLI
cargo test -p batchling-rabbitmq --features real --test real -- --nocapture --skip firmware:: "$@"
(($#)) || cargo test -p batchling-rabbitmq --features real --test allocations
