# shellcheck shell=bash
# about: start a local RabbitMQ to play with, until Ctrl-C
# default: no

need_rabbitmq
run_program local-rabbitmq
