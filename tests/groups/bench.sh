# shellcheck shell=bash
# about: time batchling beside other clients, with every bench-* group, in about 25 minutes (see: tests/run bench --help; also: bench links, bench topics)
# default: no

if [[ ${1-} == topics ]]; then
  broker=$(tests/bench/prepare discarding-broker)
  driver=$(tests/bench/prepare topic-names)
  "$driver" "$broker" "${@:2}"
  exit
fi
need_kafka
if [[ ${1-} == links ]]; then
  # The links set the pace, so a debug build of the command will do.
  run_program bench-links "$(program batchling)"
  exit
fi
need openssl
need /usr/bin/time time
mkdir -p target
run_program bench "$@"
