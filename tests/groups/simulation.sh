# shellcheck shell=bash
# about: the producer under random faults; takes COUNT (2000 by default), FIRST..END or replay SEED
# default: yes

# An optimised build pays for itself only on a long run.
seeds=${1:-2000} profile=dev
if [[ $seeds == *..* ]] || { [[ $seeds != replay ]] && ((seeds > 10000)); }; then profile=simulation; fi
cargo run -q --profile "$profile" -p batchling-suite --bin simulate -- "$seeds" "${@:2}"
if (($# == 0)); then cargo test -q -p batchling-suite --test behaviour -- --ignored; fi
