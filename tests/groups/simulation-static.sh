# shellcheck shell=bash
# about: as simulation-producer, in static memory and with no alloc in the core; 500 seeds by default
# default: yes

# Only this package is built, so that no other turns alloc on.
simulate() { cargo run -q --profile simulation -p batchling-suite --no-default-features --bin simulate -- "$@"; }
simulate "${1:-500}" "${@:2}"
if (($# == 0)); then
  # Rare cases: a probe whose record is two days old is written twice; a day's sleep follows a later batch's success.
  for seed in 51190 20544; do simulate "$seed..$((seed + 1))"; done
fi
