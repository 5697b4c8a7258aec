# shellcheck shell=bash
# about: what batchling adds to a firmware has not grown by more than 256 bytes of flash or 64 of RAM
# default: yes

# The figures in docs/firmware.md. Lower them whenever they fall.
firmware_size $((36412 + 256)) $((8400 + 64))
