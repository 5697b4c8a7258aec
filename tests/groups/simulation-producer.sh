# shellcheck shell=bash
# about: the producer under random faults; takes COUNT (2000 by default), FIRST..END or replay SEED
# default: yes

# A debug build would take longer to run 2,000 seeds than an optimised one takes to compile.
simulate() { cargo run -q --profile simulation -p batchling-suite --bin simulate -- "$@"; }
simulate "${1:-2000}" "${@:2}"
if (($# == 0)); then
  # Rare cases: a search gives up on an overtaken batch; a refusal comes to an idle topic; a refused batch is split;
  # twice, a topic is refused as its backlog is routed in a tiny pool; a batch is overtaken, and left for a day.
  for seed in 15976 103202 45095 62313 186279 5921; do simulate "$seed..$((seed + 1))"; done
  test_target producer --ignored
fi
