# shellcheck shell=bash
# about: groups, listeners, requests and changing logs under random faults; takes FIRST..END (0..60 by default)
# default: yes

BATCHLING_SEEDS=${1:-0..60} test_target consumer --nocapture random::
