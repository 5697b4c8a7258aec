# shellcheck shell=bash
# about: the publisher's spool with a power cut at every write and erase, and in random lives; takes FIRST..END (0..2000)
# default: no

BATCHLING_CUT_STRIDE=1 BATCHLING_SEEDS=${1:-0..2000} test_target amqp --nocapture spool::
