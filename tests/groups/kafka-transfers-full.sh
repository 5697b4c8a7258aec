# shellcheck shell=bash
# about: as kafka-transfers, through 50 faults at each feature level, in about 5 minutes
# default: no

need_kafka
BATCHLING_FULL_SIZE=1 test_target kafka_transfers --nocapture --test-threads 1 "$@"
