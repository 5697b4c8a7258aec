# shellcheck shell=bash
# about: the producer's spool with a power cut at every write and erase, for each write size
# default: no

BATCHLING_CUT_STRIDE=1 cargo test --profile simulation -p batchling-suite --test spool -- --nocapture power_cuts::
