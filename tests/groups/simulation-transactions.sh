# shellcheck shell=bash
# about: transactions under random faults, late requests and restarts; takes FIRST..END (0..100000 by default)
# default: no

BATCHLING_SEEDS=${1:-0..100000} cargo test --profile simulation -p batchling-suite --test transactions -- --nocapture random::
