# shellcheck shell=bash
# about: the publisher's spool with a power cut at every write and erase, and in random lives; takes FIRST..END (0..2000)
# default: no

# A debug build would take longer to run these than an optimised one takes to compile.
BATCHLING_CUT_STRIDE=1 BATCHLING_SEEDS=${1:-0..2000} \
  cargo test --profile simulation -p batchling-suite --test amqp -- --nocapture spool::
