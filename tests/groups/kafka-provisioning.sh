# shellcheck shell=bash
# about: a running producer gets a new password, and then moves to a second real cluster with its records and its consumer
# default: yes

need_kafka
test_target kafka_provisioning "$@"
