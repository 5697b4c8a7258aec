# shellcheck shell=bash
# about: the flash and RAM that batchling and its spool add to a firmware are within their budgets
# default: yes

need_qemu
run_program firmware-size
