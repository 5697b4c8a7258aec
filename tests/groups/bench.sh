# shellcheck shell=bash
# about: time batchling beside other clients, in about 20 minutes (see: tests/run bench --help)
# default: no

need_kafka
need openssl
need /usr/bin/time time
mkdir -p target
status=0
run_program batchling-bench "$@" || status=$?
# RabbitMQ has a broker and peers of its own.
(($# > 0)) || tests/run bench-amqp | tee target/bench-amqp.txt
exit $status
