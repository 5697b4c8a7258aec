# shellcheck shell=bash
# about: batchling is within its budget on a firmware, and its spool has not grown ("size spool" checks the spool's missed targets)
# default: yes

need_qemu
run_program firmware-size "$@"
