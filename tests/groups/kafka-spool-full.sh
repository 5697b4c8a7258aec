# shellcheck shell=bash
# about: as kafka-spool, with 1,000 kills and 10 broker restarts
# default: no

need_kafka
BATCHLING_FULL_SIZE=1 test_target kafka_spool --nocapture
