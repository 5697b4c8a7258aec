# shellcheck shell=bash
# about: the AMQP publisher and its command against real RabbitMQ, the Java client and Spring
# default: yes

need_rabbitmq
need_rabbitmq_clients
BATCHLING_CLI=$(program batchling)
export BATCHLING_CLI
test_target rabbitmq_amqp --nocapture --skip firmware:: "$@"
(($#)) || test_target rabbitmq_amqp_allocations
