# shellcheck shell=bash
# about: fuzz the reply parsers, the spool's reader and all behind them (arguments: a target or "all", and seconds for each, 600 by default)
# default: no

need c++ g++
# It only starts other programs, so it is not worth optimising.
cached cargo-fuzz-0.13.2 cargo install -q --debug --locked cargo-fuzz@0.13.2 --root
PATH=$CACHE/cargo-fuzz-0.13.2/bin:$PATH

targets=${1:-all}
[[ $targets != all ]] || targets=$(cargo fuzz list --fuzz-dir tests/fuzz)
for target in $targets; do
  export BATCHLING_SEEDS=$PWD/tests/fuzz/corpus/$target
  mkdir -p "$BATCHLING_SEEDS"
  # The core has no unsafe code for a sanitizer to check, and without one stable Rust will do.
  step cargo fuzz run --fuzz-dir tests/fuzz --sanitizer none --codegen-units 16 "$target" -- \
    -max_total_time="${2:-600}" -max_len=4096 -timeout=60 -malloc_limit_mb=64 -verbosity=0 -print_final_stats=1
done
