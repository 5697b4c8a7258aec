# shellcheck shell=bash
# about: as simulation-producer, in static memory and with no alloc in the core; 500 seeds by default
# default: yes

# Only this package is built, so that no other turns alloc on.
simulate() { cargo run -q --profile simulation -p batchling-suite --no-default-features --bin simulate -- "$@"; }
simulate "${1:-500}" "${@:2}"
# A rare case: a probe whose record is two days old is written twice.
(($# > 0)) || simulate 51190..51191
