# shellcheck shell=bash
# about: rustfmt, clippy, rustdoc and shellcheck, with warnings as errors
# default: yes

need shellcheck
step shellcheck .ci/run tests/run tests/lib/*.sh tests/groups/*.sh tests/bench/prepare

target=$(target_dir)

for manifest in Cargo.toml $(nested_workspaces); do
  step cargo fmt --manifest-path "$manifest" --all --check
  # The benchmark's peers take minutes to compile, so the group lint-peers checks them.
  [[ $manifest != tests/bench/peers/* ]] || continue
  step cargo clippy -q --manifest-path "$manifest" --target-dir "$target" \
    --workspace --all-features --all-targets -- -D warnings
done

# The tests that need a real broker are not among all targets, but the pattern finds them.
step cargo clippy -q --workspace --all-features --test '*' -- -D warnings

RUSTDOCFLAGS='-D warnings' step cargo doc -q --workspace --all-features --lib --no-deps

for chip in thumbv6m-none-eabi thumbv7m-none-eabi riscv32imc-unknown-none-elf; do need_target "$chip"; done
need_mbedtls
need protoc protobuf-compiler
cd examples/firmware || exit
step cargo fmt --all --check
step cargo clippy -q --release --workspace --exclude runtimes -- -D warnings
step cargo clippy -q --release -p features --all-features -- -D warnings
# Clippy would compile Mbed TLS once more, so the group mbedtls runs it.
step cargo fmt --manifest-path ../../core/mbedtls/Cargo.toml --check
step cargo clippy -q --release -p runtimes --target thumbv6m-none-eabi --features rtic -- -D warnings
step cargo clippy -q --release -p runtimes --target riscv32imc-unknown-none-elf -- -D warnings
