# shellcheck shell=bash
# about: time batchling consume with -f and -J beside kcat, and its memory on two sizes of topic
# default: no

need_kafka
need /usr/bin/time time
command=$(tests/bench/prepare batchling-cli)
run_program bench-consume "$command" "$@"
