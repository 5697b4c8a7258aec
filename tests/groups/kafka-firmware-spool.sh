# shellcheck shell=bash
# about: firmware with a spool under QEMU: ten resets against real Kafka, a stored image, and instruction counts
# default: yes

need_kafka
need_qemu
test_target kafka_firmware_spool --skip resets::full --nocapture "$@"
