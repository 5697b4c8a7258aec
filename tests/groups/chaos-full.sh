# shellcheck shell=bash
# about: as chaos, with the default settings, 24 faults and at least five million records
# default: no

need_kafka
test_target delivery --exact chaos::full --nocapture
