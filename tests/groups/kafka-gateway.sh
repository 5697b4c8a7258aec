# shellcheck shell=bash
# about: examples/gateway on real Kafka: a frozen broker, a missing topic, SIGTERM, SIGKILL and a spool that drains
# default: no

need_kafka
example=(--manifest-path examples/gateway/Cargo.toml --target-dir "$(target_dir)")
step cargo build -q "${example[@]}"
BATCHLING_GATEWAY=$(target_dir)/debug/gateway test_target kafka_gateway "$@"
step cargo fmt "${example[@]::2}" --check
step cargo clippy -q "${example[@]}" -- -D warnings
