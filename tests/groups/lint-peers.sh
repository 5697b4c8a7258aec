# shellcheck shell=bash
# about: clippy and go vet on the drivers of the benchmark's peers
# default: no

need go golang-go
step go vet -C tests/bench/peers/franz-go
step go vet -C tests/clients/franz-go

# Linting links nothing, so it can do without the minutes of compiling librdkafka.
no_librdkafka="target.$(rustc --print host-tuple).rdkafka.rustc-link-lib=[]"
for manifest in tests/bench/peers/*/Cargo.toml; do
  step cargo clippy -q --manifest-path "$manifest" --target-dir "$(target_dir)" --config "$no_librdkafka" -- -D warnings
done
