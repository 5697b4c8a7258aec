# shellcheck shell=bash
# about: time the AMQP publisher beside lapin and amqprs on real RabbitMQ (arguments: messages, and rounds)
# default: no

need_rabbitmq
peers=tests/bench/peers/amqp
cargo build -q --release --manifest-path $peers/Cargo.toml --target-dir $peers/target
run_program local-rabbitmq $peers/target/release/amqp-perf "$@"
