# shellcheck shell=bash
# about: the producer under random faults; takes COUNT (2000 by default), FIRST..END or replay SEED
# default: yes

# A debug build would take longer to run 2,000 seeds than an optimised one takes to compile.
simulate() { cargo run -q --profile simulation -p batchling-suite --bin simulate -- "$@"; }
simulate "${1:-2000}" "${@:2}"
if (($# == 0)); then
  # Rare cases: two searches that give up on an overtaken batch, and a refusal that comes while its topic is idle.
  for seed in 15976 110470 103202; do simulate "$seed..$((seed + 1))"; done
  test_target producer --ignored
fi
