# shellcheck shell=bash
# about: batchling-mbedtls on the host, against rustls and the test kit, and clippy and rustdoc on it
# default: no

need_mbedtls
need openssl
need_target thumbv6m-none-eabi
CARGO_TARGET_DIR=$(target_dir)
export CARGO_TARGET_DIR
cd core/mbedtls || exit
step cargo test "$@"
step cargo clippy -q --all-targets -- -D warnings
# This target has no atomics and no C library.
step cargo clippy -q --target thumbv6m-none-eabi --no-default-features --features defmt,libc -- -D warnings
RUSTDOCFLAGS='-D warnings' step cargo doc -q --no-deps
