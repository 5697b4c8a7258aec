# shellcheck shell=bash
# about: firmware stores a week of readings and delivers them to real Kafka, through 50 resets
# default: no

need_kafka
need_qemu
test_target kafka_firmware_spool --exact resets::full --nocapture "$@"
