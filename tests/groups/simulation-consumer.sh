# shellcheck shell=bash
# about: listeners and requests under random faults and crashes; takes FIRST..END (0..60 by default)
# default: yes

BATCHLING_SEEDS=${1:-0..60} test_target consumer --nocapture random::
