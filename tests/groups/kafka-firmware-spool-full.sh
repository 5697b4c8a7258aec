# shellcheck shell=bash
# about: as kafka-firmware-spool, with a week of readings and 50 resets, and the instruction counts with a spool
# default: no

need_kafka
need_qemu
test_target kafka_firmware_spool resets::full counts:: --nocapture
