# shellcheck shell=bash
# about: the product builds and links with real HALs, for an RP2040 with a W5500 and for an ESP32-C3 (or name one: rp2040, esp32c3)
# default: no

declare -A targets=([rp2040]=thumbv6m-none-eabi [esp32c3]=riscv32imc-unknown-none-elf)
(($#)) || set -- rp2040 esp32c3

need_mbedtls
need nm binutils
# The boards share the programs that build them with the other firmware.
export CARGO_TARGET_DIR=$PWD/examples/firmware/target

for board; do
  need_target "${targets[$board]}"
  image=$CARGO_TARGET_DIR/${targets[$board]}/release/product-$board
  (
    cd "examples/firmware/product/$board" || exit
    step rustfmt --check --edition 2024 src/main.rs ../sntp/src/lib.rs
    step cargo build -q --release
    step cargo clippy -q --release -- -D warnings
  )
  # An image that the linker had emptied would link too.
  symbols=$(nm --demangle "$image")
  for part in mbedtls_ssl_handshake_step mbedtls_x509_crt_verify batchling::kafka::sender batchling::common::spool; do
    grep -q "$part" <<<"$symbols" || { echo "The image for $board lacks $part." >&2; exit 1; }
  done
  size "$image"
done
