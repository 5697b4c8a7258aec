# shellcheck shell=bash
# about: as simulation-consumer, in an optimised build; takes FIRST..END (0..100000 by default) and a test's name
# default: no

seeds=${1:-0..100000}
end=${seeds#*..}
status=0
# A seed leaks the static memory of its devices, so each thousand has a process of its own.
for ((first = ${seeds%..*}; first < end; first += 1000)); do
  BATCHLING_SEEDS=$first..$((first + 1000 < end ? first + 1000 : end)) \
    cargo test -q --profile simulation -p batchling-suite --test consumer -- --nocapture "${2:-random::}" || status=1
done
exit $status
