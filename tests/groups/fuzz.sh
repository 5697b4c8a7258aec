# shellcheck shell=bash
# about: fuzz the parsers, and recovery from what they read (arguments: targets with commas or "all"; seconds, 600 by default; how many at once, all by default)
# default: no

need c++ g++
need /usr/bin/time time
targets=${1:-all}
[[ $targets != all ]] || targets=$(basename -s .rs tests/fuzz/fuzz_targets/*.rs)
read -r -d '' -a targets <<<"${targets//,/ }" || true
seconds=${2:-600}
at_once=${3:-${#targets[@]}}

# The core has no unsafe code for a sanitizer to check, so stable Rust will do. Tracing comparisons would cost most of the speed.
coverage=(-Cpasses=sancov-module -Cllvm-args=-sanitizer-coverage-{level=3,inline-8bit-counters,pc-table})
host=$(rustc --print host-tuple)
folder=$(target_dir)/fuzz
# Naming the target keeps the flags from build scripts.
RUSTFLAGS=${coverage[*]} cargo build -q --release --manifest-path tests/fuzz/Cargo.toml --target "$host" --target-dir "$folder"
programs=$folder/$host/release

# fuzz TARGET: prints the target's row of the table, and keeps its log.
fuzz() {
  local corpus=tests/fuzz/corpus/$1 log=$folder/$1.log result='no finding' executions user system
  mkdir -p "$corpus" "tests/fuzz/artifacts/$1"
  "$programs/seeds" "$1" "$corpus" 2>"$log" &&
    /usr/bin/time --quiet --format='cpu %U %S' "$programs/$1" "$corpus" -artifact_prefix="tests/fuzz/artifacts/$1/" \
      -max_total_time="$seconds" -max_len=4096 -timeout=60 -malloc_limit_mb=64 -entropic=0 -print_final_stats=1 2>"$log" ||
    result="FAILED: see $log"
  executions=$(sed -n 's/^stat::number_of_executed_units: //p' "$log")
  read -r user system < <(sed -n 's/^cpu //p' "$log") || true
  awk -v name="$1" -v runs="${executions:-0}" -v cpu="${user:-0}" -v kernel="${system:-0}" -v result="$result" \
    'BEGIN { cpu += kernel; printf "| %-17s | %11d | %7.1f | %12.0f | %s |\n", name, runs, cpu, cpu ? runs / cpu : 0, result }'
}

echo '| target            |  executions |   CPU s | a CPU second | result |'
echo '|---|--:|--:|--:|---|'
for target in "${targets[@]}"; do
  (($(jobs -pr | wc -l) < at_once)) || wait -n
  fuzz "$target" | tee -a "$SCRATCH/fuzz.rows" &
done
wait
if grep -q FAILED "$SCRATCH/fuzz.rows"; then exit 1; fi
