# shellcheck shell=bash
# about: three workers apply transfers exactly once on three brokers, through one fault of each kind
# default: yes

need_kafka
test_target kafka_transfers --nocapture level_2
