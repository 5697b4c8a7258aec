# shellcheck shell=bash
# about: a request and its reply from firmware under QEMU, and the flash and RAM that it adds
# default: no

shared_kafka
need_qemu
cargo test -p batchling-real --features consuming,qemu --test firmware_request -- --nocapture
