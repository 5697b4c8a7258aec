# shellcheck shell=bash
# about: time batchling beside other clients, in about 25 minutes (see: tests/run bench --help)
# default: no

need_kafka
need openssl
need /usr/bin/time time
mkdir -p target
cargo run -q -p batchling-bench -- "$@"
