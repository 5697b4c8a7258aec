//! Hands the board's memory map to the linker.

use std::{env, fs, io, path::PathBuf};

fn main() -> io::Result<()> {
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    println!("cargo::rustc-link-search={}", out.display());
    println!("cargo::rerun-if-changed=memory");
    fs::write(out.join("memory.x"), include_str!("memory/lm3s6965.x"))?;
    fs::write(out.join("device.x"), include_str!("memory/device.x"))
}
