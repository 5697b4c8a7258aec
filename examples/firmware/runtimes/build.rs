//! Hands the memory map of the target's board to the linker.

use std::env;

fn main() {
    let variable = |name| env::var(name).expect("cargo sets it");
    let board = if variable("CARGO_CFG_TARGET_ARCH") == "arm" { "microbit" } else { "virt" };
    println!("cargo::rerun-if-changed=memory");
    println!("cargo::rustc-link-search={}/memory/{board}", variable("CARGO_MANIFEST_DIR"));
    println!("cargo::rustc-link-arg=-Tlink.x");
    println!("cargo::rustc-link-arg=-Tdefmt.x");
}
