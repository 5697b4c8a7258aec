# shellcheck shell=bash
# about: batchling-mbedtls on the host, against rustls and the test kit, and clippy and rustdoc on it
# default: no

need_mbedtls
need openssl
CARGO_TARGET_DIR=$(target_dir)
export CARGO_TARGET_DIR
cd core/mbedtls || exit
step cargo test "$@"
step cargo clippy -q --all-targets -- -D warnings
RUSTDOCFLAGS='-D warnings' step cargo doc -q --no-deps
