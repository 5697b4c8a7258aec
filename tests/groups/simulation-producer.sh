# shellcheck shell=bash
# about: the producer under random faults; takes COUNT (2000 by default), FIRST..END or replay SEED
# default: yes

# A debug build would take longer to run 2,000 seeds than an optimised one takes to compile.
cargo run -q --profile simulation -p batchling-suite --bin simulate -- "${1:-2000}" "${@:2}"
if (($# == 0)); then
  test_target producer --ignored
fi
