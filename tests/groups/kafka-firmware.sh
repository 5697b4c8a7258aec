# shellcheck shell=bash
# about: firmware under QEMU against real Kafka, and its instruction counts
# default: yes

shared_kafka
need_qemu
test_target kafka_firmware --nocapture "$@"
