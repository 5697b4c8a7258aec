# shellcheck shell=bash
# about: batching workers with Java, librdkafka and franz-go, through over 20 rebalances and then kills, under each protocol
# default: no

shared_kafka
need_spring
need_librdkafka
need_franz_go
BATCHLING_FULL_SIZE=1 test_target kafka_consumer --nocapture --include-ignored --test-threads 6 "${@:-rebalances::workers}"
