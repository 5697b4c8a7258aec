# shellcheck shell=bash
# about: the flash and RAM that batchling adds to a firmware, held to a budget
# default: no

need_qemu
cargo run -q -p batchling-real --features qemu --bin firmware-size
