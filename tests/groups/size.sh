# shellcheck shell=bash
# about: the flash and RAM that batchling adds to a firmware are within their budget
# default: yes

need_qemu
run_program firmware-size
