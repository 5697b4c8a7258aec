# shellcheck shell=bash
# about: a producer with a spool is killed 32 times under load, with lost replies and a broker restart
# default: yes

need_kafka
test_target kafka_spool --nocapture
