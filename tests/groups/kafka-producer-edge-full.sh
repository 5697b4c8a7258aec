# shellcheck shell=bash
# about: as kafka-producer-edge, with the default timeouts, real speeds and whole pools, in about four minutes
# default: no

BATCHLING_FULL_SIZE=1 tests/run kafka-producer-edge "$@"
