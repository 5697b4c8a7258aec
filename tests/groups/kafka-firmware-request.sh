# shellcheck shell=bash
# about: a request and its reply from firmware under QEMU, and the flash and RAM that it adds
# default: no

shared_kafka
need_qemu
test_target kafka_firmware_request --nocapture
