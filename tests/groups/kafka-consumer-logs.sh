# shellcheck shell=bash
# about: consumers through an unclean election, a truncated log and a topic made again, and one that reads from its rack
# default: no

shared_kafka
BATCHLING_FULL_SIZE=1 test_target kafka_consumer --nocapture --include-ignored --test-threads 1 fetching::
