# shellcheck shell=bash
# about: the flash and RAM that each feature adds to a firmware, and its bytes an hour (argument: "flash" or "hour")
# default: no

[[ ${1-} == flash ]] || shared_kafka
need_qemu
test_target kafka_firmware_costs --nocapture --test-threads 1 "$@"
