# shellcheck shell=bash
# about: as simulation-producer, in static memory and with no alloc in the core; 500 seeds by default
# default: yes

# Only this package is built, so that no other turns alloc on.
cargo run -q --profile simulation -p batchling-suite --no-default-features --bin simulate -- "${1:-500}" "${@:2}"
