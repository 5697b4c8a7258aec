# shellcheck shell=bash
# about: firmware with a spool under QEMU: ten resets against real Kafka, and flash that the host has written
# default: yes

need_kafka
need_qemu
test_target kafka_firmware_spool resets::short images:: --nocapture
