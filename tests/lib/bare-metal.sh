# shellcheck shell=bash
# Building for other targets, and running firmware under QEMU.

# need_target TARGET: lets cargo build for the target from here on.
need_target() {
  local sysroot variable
  [[ -d $(rustc --print target-libdir --target "$1") ]] && return
  sysroot=sysroot-$(rust_release)-$1
  if [[ ! -d $CACHE/$sysroot ]] && locked rustup rustup target add "$1" >&2; then return; fi
  cached "$sysroot" build_sysroot "$1"
  variable=${1^^}
  export "CARGO_TARGET_${variable//-/_}_RUSTFLAGS=--sysroot=$CACHE/$sysroot"
}

rust_release() { rustc -vV | sed -n 's/^release: //p'; }

# build_sysroot TARGET FOLDER: compiles the standard library, where rustup cannot supply it.
build_sysroot() {
  local source crates=core,alloc work=$SCRATCH/sysroot-$1 libraries=$2/lib/rustlib/$1/lib
  [[ $1 == *-linux-* ]] && crates=std
  source=rust-src-$(rust_release)
  cached "$source" fetch_rust_source
  echo "Compiling the standard library for $1"
  cargo new -q --lib --vcs none --name empty "$work"
  echo '#![no_std]' >"$work/src/lib.rs"
  RUSTC_BOOTSTRAP=1 RUSTFLAGS=-Cembed-bitcode=yes \
    __CARGO_TESTS_ONLY_SRC_ROOT=$CACHE/$source/env/lib/rustlib/src/rust/library \
    cargo build -q --release --manifest-path "$work/Cargo.toml" --target-dir "$work/target" \
    -Zbuild-std="$crates" --target "$1"
  mkdir -p "$libraries"
  cp "$work/target/$1"/release/deps/lib*.{rlib,rmeta} "$libraries"
}

fetch_rust_source() {
  micromamba create -q -y -p "$1/env" -c conda-forge --no-deps "rust-src=$(rust_release)"
}

# Installs what it takes to build examples/firmware and to run it with the launcher in tests/kafka.
need_qemu() {
  need_target thumbv7m-none-eabi
  need qemu-system-arm
  need socat
}

# Installs what it takes to compile Mbed TLS. Debian's clang brings the libclang that bindgen loads.
need_mbedtls() {
  need clang
  need cmake
  need make
}
