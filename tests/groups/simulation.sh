# shellcheck shell=bash
# about: the producer under random faults; takes COUNT (2000 by default), FIRST..END or replay SEED
# default: yes

# An optimised build pays for itself only on a long run.
seeds=${1:-2000}
if [[ $seeds == *..* ]] || { [[ $seeds != replay ]] && ((seeds > 10000)); }; then
  cargo run -q --profile simulation -p batchling-suite --bin simulate -- "$seeds"
else
  run_program simulate "$seeds" "${@:2}"
fi
if (($# == 0)); then
  test_target behaviour --ignored
fi
