# shellcheck shell=bash
# about: as simulation-consumer, in an optimised build; takes FIRST..END (0..100000 by default) and a test's name
# default: no

BATCHLING_SEEDS=${1:-0..100000} cargo test --profile simulation -p batchling-suite --test consumer -- \
  --nocapture "${2:-random::}"
