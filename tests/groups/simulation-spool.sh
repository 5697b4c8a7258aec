# shellcheck shell=bash
# about: the producer's spool in random lives with power cuts; takes FIRST..END (0..20000)
# default: no

# A debug build would take longer to run these than an optimised one takes to compile.
BATCHLING_SEEDS=${1:-0..20000} cargo test --profile simulation -p batchling-suite --test spool -- no_life nonsense
