# shellcheck shell=bash
# about: the flash and RAM that batchling adds to a firmware, beside its targets; it fails while one is missed
# default: no

firmware_size
