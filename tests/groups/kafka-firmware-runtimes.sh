# shellcheck shell=bash
# about: a bare super-loop and RTIC, on a Cortex-M0 and on RISC-V under QEMU, against real Kafka
# default: yes

shared_kafka
need_target thumbv6m-none-eabi
need_target riscv32imc-unknown-none-elf
need qemu-system-arm
need qemu-system-riscv32 qemu-system-misc
# The boards mostly sleep, so all run at once.
test_target kafka_firmware_runtimes --nocapture --test-threads 3 "$@"
